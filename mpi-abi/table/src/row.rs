//! Reads the rows of a chapter and spells out the functions that each stands for.

use crate::meaning::{self, Meaning, Role, Types};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    In,
    Out,
    InOut,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    One,
    Array,
    /// An array of the length in the parameter with this name.
    ArrayOf(&'static str),
}

#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub name: &'static str,
    pub direction: Direction,
    pub meaning: Meaning,
    pub extent: Extent,
    /// How Fortran's entry point finds the length of an [`Extent::Array`].
    pub rule: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Blocking,
    Immediate,
    Persistent,
}

#[derive(Clone, Debug)]
pub struct Function {
    /// As C knows it.
    pub name: String,
    pub chapter: &'static str,
    pub body: String,
    /// Those of the row.
    pub parameters: Vec<Parameter>,
    pub form: Option<Form>,
    pub returns: Option<Meaning>,
    pub large: bool,
    flags: Vec<&'static str>,
}

impl Parameter {
    /// Whether C passes a pointer to the meaning's type.
    pub fn is_indirect(&self) -> bool {
        let by_address = self.direction != Direction::In || self.meaning.name.ends_with("status");
        self.extent != Extent::One || by_address && self.meaning.role != Role::Memory
    }
}

impl Function {
    pub fn has_flag(&self, flag: &str) -> bool {
        self.flags.contains(&flag)
    }

    pub fn types(&self, parameter: &Parameter) -> Types {
        parameter.meaning.large.filter(|_| self.large).unwrap_or(parameter.meaning.types)
    }

    /// The row's parameters and then those that the form adds.
    pub fn all_parameters(&self) -> Vec<Parameter> {
        let added: &[&str] = match self.form {
            None | Some(Form::Blocking) => &[],
            Some(Form::Immediate) => &["request: out request"],
            Some(Form::Persistent) => &["info: info", "request: out request"],
        };
        self.parameters
            .iter()
            .copied()
            .chain(added.iter().filter_map(|text| parameter(text)))
            .collect()
    }

    fn spell_out(self) -> Vec<Self> {
        let with = |form, name| Self { form: Some(form), name, ..self.clone() };
        let mut functions = vec![self.clone()];
        if self.has_flag("forms") {
            functions = vec![
                with(Form::Blocking, self.name.clone()),
                with(Form::Immediate, format!("MPI_I{}", self.name["MPI_".len()..].to_lowercase())),
                with(Form::Persistent, format!("{}_init", self.name)),
            ];
        }
        if !self.has_flag("small")
            && self.parameters.iter().any(|each| each.meaning.large.is_some())
        {
            let large = |small: &Self| Self {
                name: format!("{}_c", small.name),
                large: true,
                ..small.clone()
            };
            functions = functions.iter().flat_map(|small| [small.clone(), large(small)]).collect();
        }
        functions
    }
}

pub fn parse(chapter: &'static str, text: &'static str) -> Vec<Function> {
    // A row starts wherever a line starts with neither a space nor a comment.
    let lines = text.match_indices('\n').map(|(at, _)| at + 1);
    let mut starts: Vec<_> =
        [0].into_iter().chain(lines).filter(|&at| !text[at..].starts_with(' ')).collect();
    starts.push(text.len());
    let rows = starts.windows(2).map(|pair| text[pair[0]..pair[1]].trim());
    rows.filter(|row| !row.is_empty() && !row.starts_with('#'))
        .flat_map(|text| {
            row(chapter, text).unwrap_or_else(|| panic!("bad row in {chapter}: {text}")).spell_out()
        })
        .collect()
}

fn row(chapter: &'static str, text: &'static str) -> Option<Function> {
    let (name, rest) = text.split_once('(')?;
    let (list, rest) = rest.split_once(')')?;
    let parameters = list.split(',').filter(|text| !text.trim().is_empty()).map(parameter);
    let mut function = Function {
        name: name.strip_prefix("X_").map_or(format!("MPI_{name}"), |it| format!("MPIX_{it}")),
        chapter,
        body: name.to_lowercase(),
        parameters: parameters.collect::<Option<_>>()?,
        form: None,
        returns: None,
        large: false,
        flags: Vec::new(),
    };
    let mut words = rest.split_whitespace();
    while let Some(word) = words.next() {
        match word {
            "->" => function.returns = Some(meaning::find(words.next()?)?),
            "=" => function.body = words.next()?.to_owned(),
            "anytime" | "c_only" | "forms" | "old" | "small" | "removed" | "tool" | "unopened"
            | "variadic" | "express" | "long" => function.flags.push(word),
            _ => return None,
        }
    }
    Some(function)
}

fn parameter(text: &'static str) -> Option<Parameter> {
    let (name, rest) = text.trim().split_once(": ")?;
    let (direction, rest) = match rest.split_once(' ') {
        None => (Direction::In, rest),
        Some(("out", rest)) => (Direction::Out, rest),
        Some(("inout", rest)) => (Direction::InOut, rest),
        Some(_) => return None,
    };
    let (meaning, extent, rule) = match rest.strip_suffix(']').and_then(|it| it.split_once('[')) {
        None => (rest, Extent::One, None),
        Some((meaning, "")) => (meaning, Extent::Array, None),
        Some((meaning, rule)) if rule.contains('.') => (meaning, Extent::Array, Some(rule)),
        Some((meaning, length)) => (meaning, Extent::ArrayOf(length), None),
    };
    Some(Parameter { name, direction, meaning: meaning::find(meaning)?, extent, rule })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_collective_row_stands_for_six_functions() {
        let functions = parse(
            "x",
            "# A comment.\nBcast(buffer: inout buffer,\n    count: count) forms\n\nWtime() -> seconds\n",
        );
        let names: Vec<_> =
            functions.iter().map(|function| &function.name["MPI_".len()..]).collect();
        assert_eq!(
            names,
            ["Bcast", "Bcast_c", "Ibcast", "Ibcast_c", "Bcast_init", "Bcast_init_c", "Wtime"]
        );
        assert_eq!(functions[4].all_parameters().len(), 4);
    }

    #[test]
    #[should_panic(expected = "bad row in x: Send(buf: bufer)")]
    fn an_unknown_meaning_names_its_row() {
        parse("x", "Send(buf: bufer)\n");
    }
}

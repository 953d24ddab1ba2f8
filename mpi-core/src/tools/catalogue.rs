//! The categories, and finding a thing in a list by index or by name.

use base::settings::{DECLARATIONS, Declaration};
use base::{Result, error};

use super::events::{EVENTS, EventType};
use super::measures::{Measure, measures};

/// Something that tools can list.
pub trait Listed: Sized + 'static {
    fn all() -> &'static [Self];

    fn name(&self) -> &str;

    fn help(&self) -> &str;

    /// The name of the category that it is in.
    fn category(&self) -> &str;

    fn at(index: i32) -> Result<&'static Self> {
        let found = usize::try_from(index).ok().and_then(|index| Self::all().get(index));
        found.ok_or_else(|| error!(ToolIndex, "{index} is not below {}", Self::all().len()))
    }

    fn index_of(name: &str) -> Result<usize> {
        let found = Self::all().iter().position(|each| each.name() == name);
        found.ok_or_else(|| error!(ToolName, "nothing is named \"{name}\""))
    }
}

pub struct Category {
    name: &'static str,
    help: &'static str,
    parent: &'static str,
}

impl Category {
    /// The indices of its members of one kind.
    pub fn members<T: Listed>(&self) -> Vec<usize> {
        (0..T::all().len()).filter(|&index| T::all()[index].category() == self.name).collect()
    }
}

const CATEGORIES: &[Category] = &[
    Category { name: "keel", help: "All that Keel shows to tools.", parent: "" },
    Category { name: "settings", help: "The KEEL_* settings.", parent: "keel" },
    Category { name: "queues", help: "What waits in this process.", parent: "keel" },
    Category { name: "transports", help: "What the transports have done.", parent: "keel" },
    Category { name: "errors", help: "Calls that fail.", parent: "keel" },
];

macro_rules! listed {
    ($($type:ty: $all:expr, |$it:ident| $help:expr, $category:expr;)*) => {$(
        impl Listed for $type {
            fn all() -> &'static [Self] {
                $all
            }

            fn name(&self) -> &str {
                &self.name
            }

            fn help(&self) -> &str {
                let $it = self;
                $help
            }

            fn category(&self) -> &str {
                #[allow(unused_variables, reason = "some kinds have one category")]
                let $it = self;
                $category
            }
        }
    )*};
}

listed! {
    Category: CATEGORIES, |it| it.help, it.parent;
    Declaration: DECLARATIONS, |it| Declaration::help(it), "settings";
    Measure: measures(), |it| &it.help, it.category;
    EventType: EVENTS, |it| it.help, it.category;
}

#[cfg(test)]
mod tests {
    use super::*;

    fn placed<T: Listed>() -> usize {
        CATEGORIES.iter().map(|category| category.members::<T>().len()).sum()
    }

    #[test]
    fn everything_but_the_root_is_in_a_category() {
        assert_eq!(placed::<Category>(), CATEGORIES.len() - 1);
        assert_eq!(placed::<Declaration>(), DECLARATIONS.len());
        assert_eq!(placed::<Measure>(), measures().len());
        assert_eq!(placed::<EventType>(), EVENTS.len());
    }
}

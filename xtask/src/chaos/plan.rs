//! What a seed chooses: a job, and the faults that await it.

use fastrand::Rng;

const ROUNDS: u32 = 24;
/// `KEEL_TIMEOUT`, in seconds. An outage, with TCP's pauses before it tries again, is shorter.
const TIMEOUT: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    /// As the rank is about to call `MPI_Init`.
    Init,
    Round(u32),
    Finalize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Harm {
    Kill,
    Stop {
        milliseconds: u32,
    },
    Reset {
        choice: u32,
    },
    Outage {
        milliseconds: u32,
    },
    /// The rank's host is lost for good.
    Cut,
}

#[derive(Debug)]
pub struct Fault {
    pub rank: usize,
    pub moment: Moment,
    delay_microseconds: u32,
    pub harm: Harm,
}

#[derive(Debug)]
pub struct Plan {
    seed: u32,
    pub hosts: usize,
    ranks_per_host: usize,
    only_tcp: bool,
    real_ssh: bool,
    pub returns_errors: bool,
    pub keeps_going: bool,
    pub faults: Vec<Fault>,
}

impl Plan {
    pub fn new(seed: u32) -> Self {
        let mut random = Rng::with_seed(seed.into());
        let hosts = [1, 2, 2, 3][random.usize(..4)];
        let returns_errors = random.u32(..3) > 0;
        let mut plan = Self {
            seed,
            hosts,
            ranks_per_host: random.usize(if hosts == 1 { 2..=6 } else { 1..=6 / hosts }),
            only_tcp: random.u32(..3) == 0,
            real_ssh: hosts > 1 && random.u32(..10) == 0,
            returns_errors,
            keeps_going: random.u32(..4) < if returns_errors { 3 } else { 1 },
            faults: Vec::new(),
        };
        let wanted = random.usize(1..=3);
        while plan.faults.len() < wanted {
            let fault = plan.draw_fault(&mut random);
            if plan.admits(&fault) {
                plan.faults.push(fault);
            }
        }
        plan
    }

    pub fn ranks(&self) -> usize {
        self.hosts * self.ranks_per_host
    }

    pub fn host_of(&self, rank: usize) -> char {
        char::from(b'a' + (rank / self.ranks_per_host) as u8)
    }

    fn draw_fault(&self, random: &mut Rng) -> Fault {
        let moment = match (random.u32(..10), self.faults.last()) {
            (0, _) => Moment::Init,
            (1 | 2, _) => Moment::Finalize,
            // It falls into the recovery from the one before.
            (3..=5, Some(earlier)) => earlier.moment,
            _ => Moment::Round(random.u32(..ROUNDS)),
        };
        let harm = match random.u32(..20) {
            0..=6 => Harm::Kill,
            7..=9 => Harm::Stop { milliseconds: random.u32(1..400) },
            10 => Harm::Stop { milliseconds: TIMEOUT * 1000 + 1500 },
            11..=14 => Harm::Reset { choice: random.u32(..60) },
            15..=17 => Harm::Outage { milliseconds: random.u32(1..900) },
            _ => Harm::Cut,
        };
        let longest = [300, 3000, 30_000][random.usize(..3)];
        let (rank, delay_microseconds) = (random.usize(..self.ranks()), random.u32(1..longest));
        Fault { rank, moment, delay_microseconds, harm }
    }

    fn admits(&self, fault: &Fault) -> bool {
        let is_of_link = |harm| matches!(harm, Harm::Outage { .. } | Harm::Cut);
        // Two outages could add up to a timeout, and a cue has only one listener.
        let clashes = |other: &Fault| {
            (other.rank, other.moment) == (fault.rank, fault.moment)
                || is_of_link(other.harm) && is_of_link(fault.harm)
        };
        let is_possible = match fault.harm {
            Harm::Reset { .. } => self.hosts > 1 || self.only_tcp,
            Harm::Outage { .. } => self.hosts > 1,
            // `mpiexec` is on a, so it is always the others that are lost.
            Harm::Cut => self.host_of(fault.rank) != 'a',
            Harm::Kill | Harm::Stop { .. } => true,
        };
        is_possible && !self.faults.iter().any(clashes)
    }

    /// For `hosts.sh`, after `chaos.sh`.
    pub fn script(&self) -> String {
        let mut lines =
            vec![String::from(if self.real_ssh { "start_sshd" } else { "imitate_ssh" })];
        for &Fault { rank, moment, delay_microseconds, harm } in &self.faults {
            let moment = match moment {
                Moment::Init => "init".into(),
                Moment::Round(round) => round.to_string(),
                Moment::Finalize => "finalize".into(),
            };
            let seconds = |milliseconds| f64::from(milliseconds) / 1e3;
            let harm = match harm {
                Harm::Kill => "kill_rank".into(),
                Harm::Stop { milliseconds } => format!("stop_rank {}", seconds(milliseconds)),
                Harm::Reset { choice } => format!("reset_connection {choice}"),
                Harm::Outage { milliseconds } => {
                    format!("interrupt_link {}", seconds(milliseconds))
                }
                Harm::Cut => "cut_link".into(),
            };
            let host = self.host_of(rank);
            lines.push(format!("at {rank} {host} {moment} 0.{delay_microseconds:06} {harm}"));
        }
        let hosts = ["a", "b", "c"][..self.hosts].join(",");
        lines.push(format!(
            "run_job env KEEL_TIMEOUT={TIMEOUT} KEEL_GRACE=2{} mpiexec{} -hosts {hosts} -ppn {} \
             \"$CHAOS\" {} {ROUNDS} {}",
            if self.only_tcp { " KEEL_BTL=tcp" } else { "" },
            if self.keeps_going { " --keep-going" } else { "" },
            self.ranks_per_host,
            self.seed,
            if self.returns_errors { "return" } else { "fatal" },
        ));
        lines.join("\n")
    }
}

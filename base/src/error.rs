//! One error type for the whole library: a class of the MPI standard and a sentence for the user.

use std::fmt::Display;

pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! classes {
    ($($variant:ident $name:literal $meaning:literal,)*) => {
        /// The standard's error classes. Their numbers belong to the ABIs.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Class {
            $(#[doc = $meaning] $variant,)*
        }

        impl Class {
            pub const ALL: &[Class] = &[$(Class::$variant,)*];

            /// The name of the C constant.
            pub const fn name(self) -> &'static str {
                match self { $(Class::$variant => $name,)* }
            }

            pub const fn meaning(self) -> &'static str {
                match self { $(Class::$variant => $meaning,)* }
            }
        }
    };
}

classes! {
    Buffer "MPI_ERR_BUFFER" "invalid buffer pointer",
    Count "MPI_ERR_COUNT" "invalid count",
    Type "MPI_ERR_TYPE" "invalid datatype",
    Tag "MPI_ERR_TAG" "invalid tag",
    Comm "MPI_ERR_COMM" "invalid communicator",
    Rank "MPI_ERR_RANK" "invalid rank",
    Request "MPI_ERR_REQUEST" "invalid request",
    Root "MPI_ERR_ROOT" "invalid root",
    Group "MPI_ERR_GROUP" "invalid group",
    Op "MPI_ERR_OP" "invalid reduction operation",
    Topology "MPI_ERR_TOPOLOGY" "invalid topology",
    Dims "MPI_ERR_DIMS" "invalid dimensions",
    Arg "MPI_ERR_ARG" "invalid argument",
    Unknown "MPI_ERR_UNKNOWN" "unknown error",
    Truncate "MPI_ERR_TRUNCATE" "message truncated",
    Other "MPI_ERR_OTHER" "other error",
    Intern "MPI_ERR_INTERN" "internal error",
    Pending "MPI_ERR_PENDING" "request still pending",
    InStatus "MPI_ERR_IN_STATUS" "the error is in a status",
    Access "MPI_ERR_ACCESS" "permission denied",
    Amode "MPI_ERR_AMODE" "invalid file access mode",
    Assert "MPI_ERR_ASSERT" "invalid assertion",
    BadFile "MPI_ERR_BAD_FILE" "invalid file name",
    Base "MPI_ERR_BASE" "invalid base address",
    Conversion "MPI_ERR_CONVERSION" "a data conversion function failed",
    Disp "MPI_ERR_DISP" "invalid displacement",
    DupDatarep "MPI_ERR_DUP_DATAREP" "data representation already registered",
    FileExists "MPI_ERR_FILE_EXISTS" "file exists",
    FileInUse "MPI_ERR_FILE_IN_USE" "file in use",
    File "MPI_ERR_FILE" "invalid file handle",
    InfoKey "MPI_ERR_INFO_KEY" "invalid info key",
    InfoNokey "MPI_ERR_INFO_NOKEY" "no such info key",
    InfoValue "MPI_ERR_INFO_VALUE" "invalid info value",
    Info "MPI_ERR_INFO" "invalid info object",
    Io "MPI_ERR_IO" "input/output error",
    Keyval "MPI_ERR_KEYVAL" "invalid attribute key",
    Locktype "MPI_ERR_LOCKTYPE" "invalid lock type",
    Name "MPI_ERR_NAME" "no such service name",
    NoMem "MPI_ERR_NO_MEM" "out of memory",
    NotSame "MPI_ERR_NOT_SAME" "arguments differ between ranks",
    NoSpace "MPI_ERR_NO_SPACE" "no space left",
    NoSuchFile "MPI_ERR_NO_SUCH_FILE" "no such file",
    Port "MPI_ERR_PORT" "invalid port",
    Quota "MPI_ERR_QUOTA" "quota exceeded",
    ReadOnly "MPI_ERR_READ_ONLY" "read-only file",
    RmaAttach "MPI_ERR_RMA_ATTACH" "memory cannot be attached",
    RmaConflict "MPI_ERR_RMA_CONFLICT" "conflicting accesses to a window",
    RmaRange "MPI_ERR_RMA_RANGE" "access outside the window",
    RmaShared "MPI_ERR_RMA_SHARED" "memory cannot be shared",
    RmaSync "MPI_ERR_RMA_SYNC" "wrong window synchronization",
    Service "MPI_ERR_SERVICE" "invalid service name",
    Size "MPI_ERR_SIZE" "invalid size",
    Spawn "MPI_ERR_SPAWN" "processes could not be spawned",
    UnsupportedDatarep "MPI_ERR_UNSUPPORTED_DATAREP" "unsupported data representation",
    UnsupportedOperation "MPI_ERR_UNSUPPORTED_OPERATION" "unsupported operation",
    Win "MPI_ERR_WIN" "invalid window",
    RmaFlavor "MPI_ERR_RMA_FLAVOR" "wrong kind of window",
    ProcAborted "MPI_ERR_PROC_ABORTED" "a peer process has left",
    ValueTooLarge "MPI_ERR_VALUE_TOO_LARGE" "value too large to store",
    Session "MPI_ERR_SESSION" "invalid session",
    Errhandler "MPI_ERR_ERRHANDLER" "invalid error handler",
    Abi "MPI_ERR_ABI" "the ABI cannot be changed so",
    ProcFailed "MPIX_ERR_PROC_FAILED" "a peer process has failed",
    ProcFailedPending "MPIX_ERR_PROC_FAILED_PENDING" "a possible sender has failed",
    Revoked "MPIX_ERR_REVOKED" "the communicator has been revoked",
    ToolInvalid "MPI_T_ERR_INVALID" "invalid use of the tool interface",
    ToolNotInitialized "MPI_T_ERR_NOT_INITIALIZED" "the tool interface is not initialized",
    ToolIndex "MPI_T_ERR_INVALID_INDEX" "invalid index",
    ToolName "MPI_T_ERR_INVALID_NAME" "no variable, event or category has that name",
    ToolHandle "MPI_T_ERR_INVALID_HANDLE" "invalid tool handle",
    ToolSession "MPI_T_ERR_INVALID_SESSION" "invalid performance session",
    ToolSetNever "MPI_T_ERR_CVAR_SET_NEVER" "the variable can no longer be set",
    ToolNoStartStop "MPI_T_ERR_PVAR_NO_STARTSTOP" "the variable cannot be started or stopped",
    ToolNoWrite "MPI_T_ERR_PVAR_NO_WRITE" "the variable cannot be written or reset",
}

/// It is one pointer wide, so a `Result` costs the fast path a register.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    class: Class,
    message: String,
    code: Option<i32>,
    is_consequence: bool,
}

impl Error {
    #[cold]
    #[inline(never)]
    pub fn new(class: Class, message: impl Display) -> Self {
        let is_consequence =
            matches!(class, Class::ProcFailed | Class::ProcFailedPending | Class::Revoked);
        Self(Box::new(Details { class, message: message.to_string(), code: None, is_consequence }))
    }

    /// The failure of one of the program's own callbacks, whose `code` goes back to it unchanged.
    #[cold]
    pub fn from_callback(what: &str, code: i32) -> Self {
        let message = format!("{what} returned error code {code}");
        Self(Box::new(Details {
            class: Class::Other,
            message,
            code: Some(code),
            is_consequence: false,
        }))
    }

    pub fn callback_code(&self) -> Option<i32> {
        self.0.code
    }

    pub fn class(&self) -> Class {
        self.0.class
    }

    /// Whether it only follows from the failure of another process, or from a revocation.
    pub fn is_consequence(&self) -> bool {
        self.0.is_consequence
    }

    /// The same error, as one that follows from a failure that is reported elsewhere.
    #[must_use]
    pub fn into_consequence(mut self) -> Self {
        self.0.is_consequence = true;
        self
    }

    /// The same error, reported under another class.
    #[must_use]
    pub fn reclassed(mut self, class: Class) -> Self {
        (self.0.class, self.0.code) = (class, None);
        self
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Puts `{context}: ` before the message.
    #[cold]
    #[must_use]
    pub fn context(mut self, context: impl Display) -> Self {
        self.0.message = format!("{context}: {self}");
        self
    }
}

/// Builds an [`Error`]: `error!(Tag, "tag {tag} is negative")`.
///
/// Format arguments are borrowed, which pins them to the stack. On the fast path, call this
/// from a `#[cold]` function that takes the values.
#[macro_export]
macro_rules! error {
    ($class:ident, $($message:tt)+) => {
        $crate::Error::new($crate::Class::$class, format_args!($($message)+))
    };
}

/// Returns an [`error!`] from the enclosing function.
#[macro_export]
macro_rules! fail {
    ($($error:tt)+) => { return Err($crate::error!($($error)+)) };
}

/// Turns the failure of a system call into an [`Error`] that says what was being attempted.
pub trait OsContext<T> {
    /// `action` completes "cannot ...".
    fn cannot(self, action: impl Display) -> Result<T>;
}

impl<T, E: Into<std::io::Error>> OsContext<T> for Result<T, E> {
    fn cannot(self, action: impl Display) -> Result<T> {
        self.map_err(|cause| {
            let cause = cause.into();
            match cause.raw_os_error() {
                Some(libc::ENOMEM) => error!(NoMem, "cannot {action}: {cause}"),
                Some(libc::EMFILE) => {
                    error!(Other, "cannot {action}: {cause}; raise RLIMIT_NOFILE (ulimit -n)")
                }
                _ => error!(Other, "cannot {action}: {cause}"),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_is_one_word() {
        assert_eq!(size_of::<Result<()>>(), size_of::<usize>());
    }

    #[test]
    fn running_out_of_descriptors_names_the_limit() {
        let error = Err::<(), _>(nix::Error::EMFILE).cannot("open a socket").unwrap_err();
        assert!(error.message().starts_with("cannot open a socket: "));
        assert!(error.message().contains("RLIMIT_NOFILE"));
    }
}

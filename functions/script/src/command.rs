//! A script's `command`, and the reasons why it might not start.

use std::{
    env,
    ffi::OsStr,
    fmt,
    fs::{self, File},
    io::Read,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use serde::{
    Deserialize, Deserializer,
    de::{self, SeqAccess, Visitor},
};

/// Programs whose first argument is the file to run. A version may follow the name, as in `python3.13`.
const INTERPRETERS: [&str; 6] = ["bash", "node", "perl", "python", "ruby", "sh"];
/// How many bytes the kernel reads to find a `#!` line.
const HEAD_BYTES: u64 = 256;

/// A program and its arguments.
pub(crate) struct CommandLine {
    program: String,
    arguments: Vec<String>,
}

impl CommandLine {
    pub fn arguments(&self) -> &[String] {
        &self.arguments
    }

    pub fn words(&self) -> impl Iterator<Item = &String> {
        [&self.program].into_iter().chain(&self.arguments)
    }

    /// Finds the program as a shell in `folder` would: a name with a slash is a path, and any other is on `PATH`.
    pub fn locate(&self, folder: &Path, search_path: &OsStr) -> Result<PathBuf, String> {
        let program = &self.program;
        if program.contains('/') {
            let path: PathBuf = folder.join(program).components().collect();
            return check_executable(&path).map(|()| path);
        }
        let mut candidates = env::split_paths(search_path).map(|place| folder.join(place).join(program));
        candidates.find(|path| check_executable(path).is_ok()).ok_or_else(|| {
            let fix = if folder.join(program).is_file() {
                format!("; for the file of that name, write ./{program}")
            } else if program.contains(' ') {
                "; set the arguments apart with commas".into()
            } else {
                String::new()
            };
            format!("there is no program `{program}` on the PATH{fix}")
        })
    }

    /// Finds, without running anything, the usual causes of a program that would fail on every event.
    pub fn check(&self, folder: &Path, search_path: &OsStr) -> Result<(), String> {
        if !folder.is_dir() {
            return Err(format!("there is no folder {}", folder.display()));
        }
        let path = self.locate(folder, search_path)?;
        check_first_line(&head(&path)).map_err(|problem| format!("{} {problem}", path.display()))?;
        match self.source_file() {
            Some(file) if !folder.join(file).exists() => {
                Err(format!("there is no file {}", folder.join(file).display()))
            }
            _ => Ok(()),
        }
    }

    /// The file that an interpreter is given to run, such as `quota.py` in `python3 quota.py`.
    fn source_file(&self) -> Option<&Path> {
        let name = self.program.rsplit('/').next()?;
        let name = name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
        let file = Path::new(self.arguments.first().filter(|argument| !argument.starts_with('-'))?);
        (INTERPRETERS.contains(&name) && file.extension().is_some()).then_some(file)
    }
}

fn check_executable(path: &Path) -> Result<(), String> {
    let shown = path.display();
    match fs::metadata(path) {
        Ok(file) if file.is_file() && file.permissions().mode() & 0o111 != 0 => Ok(()),
        Ok(file) if file.is_file() => Err(format!("{shown} is not executable; run chmod +x on it")),
        _ => Err(format!("there is no file {shown}")),
    }
}

/// Reads the first bytes of a program. The result is empty if the file is executable but not readable.
fn head(path: &Path) -> Vec<u8> {
    let mut head = Vec::new();
    File::open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head)).ok();
    head
}

/// Explains a bad or missing `#!` line, which the kernel reports only as "no such file" or "exec format error".
fn check_first_line(head: &[u8]) -> Result<(), String> {
    let is_text = !head.is_empty() && !head.contains(&0);
    if !is_text {
        return Ok(());
    }
    let text = String::from_utf8_lossy(head);
    let first_line = text.split('\n').next().unwrap_or_default();
    if first_line.starts_with('\u{feff}') {
        return Err("begins with a byte order mark; save it without one".into());
    }
    if first_line.ends_with('\r') {
        return Err("has Windows line endings; save it with Unix ones".into());
    }
    match first_line.strip_prefix("#!").and_then(|rest| rest.split_whitespace().next()) {
        None => Err("has no #! line; add one, or name its interpreter in `command`".into()),
        Some(interpreter) if !Path::new(interpreter).exists() => Err(format!("needs {interpreter}, which is missing")),
        Some(_) => Ok(()),
    }
}

impl fmt::Display for CommandLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.program)?;
        self.arguments.iter().try_for_each(|argument| write!(f, " {argument}"))
    }
}

impl<'de> Deserialize<'de> for CommandLine {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Words)
    }
}

/// Deserializes `command` from a list. If it is written as a shell command line, the error shows the right form.
struct Words;

impl<'de> Visitor<'de> for Words {
    type Value = CommandLine;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list such as [python3, quota.py], since no shell reads it")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut words: A) -> Result<CommandLine, A::Error> {
        let program = words.next_element::<String>()?.filter(|program| !program.is_empty());
        let program = program.ok_or_else(|| de::Error::custom("`command` names no program"))?;
        let mut arguments = Vec::new();
        while let Some(argument) = words.next_element()? {
            arguments.push(argument);
        }
        Ok(CommandLine { program, arguments })
    }
}

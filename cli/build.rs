//! For `infra/package`: puts the functions that `watchpost forward` runs side by side.
//!
//! Linux maps a program 64 KiB at a time, so when they are scattered most of it becomes resident.
//! `tests/bench/run train` makes the list. A stale one costs only memory.

use std::{collections::BTreeSet, env, fs, io, path::Path};

/// `stripped` or `with-symbols`. Other builds are left alone, since not every linker takes a script.
const MODE: &str = "WATCHPOST_LINK";
const LIST: &str = "hot-functions.txt";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-env-changed={MODE}\ncargo::rerun-if-changed={LIST}");
    let (Ok(mode), Ok(folder)) = (env::var(MODE), env::var("OUT_DIR")) else { return Ok(()) };
    let list = fs::read_to_string(LIST)?;
    // Another compiler gives other hashes. Every instance of a listed function is then the next best guess.
    let without_hashes = list.lines().filter_map(|name| name.rsplit_once("17h")).map(|(path, _)| path);
    let hot = sections(list.lines().collect());
    let warm = sections(without_hashes.collect());
    let script = Path::new(&folder).join("hot.ld");
    fs::write(&script, format!("SECTIONS {{ .text.hot : {{ *({hot}) *({warm}) }} }} INSERT BEFORE .text;"))?;

    println!("cargo::rustc-link-arg-bins=-T\ncargo::rustc-link-arg-bins={}", script.display());
    if mode == "stripped" {
        println!("cargo::rustc-link-arg-bins=-Wl,--strip-all");
    }
    Ok(())
}

fn sections(names: BTreeSet<&str>) -> String {
    names.into_iter().flat_map(|name| [".text.", name, "* .text.unlikely.", name, "*\n"]).collect()
}

//! Lists the files of `profiles`, so that a new one needs no code.

use std::error::Error;
use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=profiles");
    let mut files = Vec::new();
    for entry in fs::read_dir("profiles")? {
        files.extend(
            entry?.file_name().to_str().and_then(|name| name.strip_suffix(".yaml")).map(String::from),
        );
    }
    files.sort();
    let mut list = String::new();
    for name in files {
        writeln!(list, "({name:?}, {:?}),", fs::read_to_string(format!("profiles/{name}.yaml"))?)?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("profiles.rs"), format!("[{list}]"))?)
}

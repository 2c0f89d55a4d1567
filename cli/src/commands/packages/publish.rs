//! `pack` and `publish`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use rolecast::host::Setup;
use rolecast::packages::{Package, Registry};
use rolecast::tools::Workspace;

use super::{summary, warn_of_left_out};
use crate::terminal;

#[derive(Args)]
struct Packing {
    /// Sign with this SSH private key, or with the key in ssh-agent that has this .pub file
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Pack files in which something only looks like a secret
    #[arg(long)]
    allow_secrets: bool,
}

impl Packing {
    fn pack(&self, path: &Path) -> Result<Package> {
        let package = Package::pack(path)?;
        warn_of_left_out(&package);
        if !self.allow_secrets {
            check_for_secrets(&package, path)?;
        }
        match &self.key {
            Some(key) => Ok(package.sign(key)?),
            None => Ok(package),
        }
    }
}

/// A published version cannot be taken back, so this refuses one with a secret in it.
fn check_for_secrets(package: &Package, path: &Path) -> Result<()> {
    let path = std::path::absolute(path)?;
    let workspace = Workspace::new(path.ancestors().find(|folder| folder.is_dir()).unwrap_or(&path))?;
    let find_secret = workspace.secret_finder();
    let place_in = |file| Some(format!("{file}:{}", find_secret(Path::new(file), package.file(file)?)?));
    let places: Vec<_> = package.paths().filter_map(place_in).collect();
    ensure!(
        places.is_empty(),
        "'{}' seems to hold a secret at {}: take that out, or pass --allow-secrets if it is a sample",
        package.name(),
        places.join(", ")
    );
    Ok(())
}

#[derive(Args)]
pub struct Pack {
    /// A skill's folder or file
    path: PathBuf,
    /// Where to write the package [default: NAME-VERSION.skill]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    packing: Packing,
}

impl Pack {
    pub fn execute(self, json: bool) -> Result<()> {
        let package = self.packing.pack(&self.path)?;
        let output = self.output.unwrap_or_else(|| format!("{}-{}.skill", package.name(), package.version()).into());
        let shown = output.display();
        let is_package =
            || std::fs::read(&output).is_ok_and(|bytes| bytes.is_empty() || Package::from_bytes(&bytes).is_ok());
        ensure!(!output.is_file() || is_package(), "{shown} exists and is not a package: choose another name with -o");
        package.save(&output)?;
        if json {
            terminal::print_json(&summary(&package))
        } else {
            terminal::print(&shown.to_string())
        }
        Ok(())
    }
}

#[derive(Args)]
pub struct Publish {
    /// Skills' folders or files, or packages
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The registry's folder, which is made if need be, or its name in [registries]
    #[arg(long, value_name = "DIR|NAME")]
    to: String,
    #[command(flatten)]
    packing: Packing,
}

impl Publish {
    pub fn execute(self, setup: &Setup, json: bool) -> Result<()> {
        let location = setup.settings().registries.get(&self.to).unwrap_or(&self.to);
        let registry = Registry::new(location)?;
        let packages = self.paths.iter().map(|path| self.packing.pack(path)).collect::<Result<Vec<_>>>()?;
        let is_new = !Path::new(location).exists();
        registry.publish(&packages)?;
        if is_new {
            terminal::note(&format!("{location} is a new registry."));
        }
        if json {
            terminal::print_json(&packages.iter().map(summary).collect::<Vec<_>>());
        } else {
            for package in &packages {
                terminal::print(&format!("published {} {}", package.name(), package.version()));
            }
        }
        Ok(())
    }
}

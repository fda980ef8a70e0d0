//! `pokea package`.

use std::{
    fs,
    io::{Cursor, Write},
    iter,
    path::PathBuf,
};

use anyhow::{Context, Result, bail};
use pokea_delivery::Handlers;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use zip::{CompressionMethod, DateTime, ZipWriter, write::SimpleFileOptions};

use super::Common;
use crate::{
    error::problem,
    output,
    project::{
        CONFIG, checks, environment, make_ignored_folder,
        packages::PackagesArgs,
        parameters::{self, BUCKET_PARAMETER},
        template::{self, Template},
    },
};

const MANIFEST: &str = "manifest.json";

/// Write plain CloudFormation and its zip files, with no AWS call
///
/// The same input gives the same files, and each is named after its content. manifest.json names
/// the template, and has the value of each parameter that follows from the configuration.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pokea package
  pokea package --env sandbox --out build/sandbox")]
pub struct Args {
    /// The environment, configured in pokea.NAME.toml [default: the one in pokea.toml]
    #[arg(long, value_name = "NAME")]
    env: Option<String>,
    /// Where to write
    #[arg(long, value_name = "DIR", default_value = "pokea-package")]
    out: PathBuf,
    /// Your copy of the template [default: template.yaml beside the configuration, or Pokea's]
    #[arg(long, value_name = "FILE")]
    template: Option<PathBuf>,
    #[command(flatten)]
    functions: PackagesArgs,
}

impl Args {
    pub fn run(self, common: &Common, handlers: &Handlers) -> Result<()> {
        if common.target.stack.is_some() || common.target.data.is_some() {
            bail!(problem("a package belongs to no inbox", "leave out --stack and --data"));
        }
        let (config, path) = environment::read_config(self.env.as_deref(), &common.target)?;
        checks::configuration(&config, &path, self.functions.worker.as_ref().map(|_| handlers))?;
        checks::placeholders(&config);
        let beside = Some(path.with_file_name(template::FILE)).filter(|file| file.exists());
        let mut template = match self.template.clone().or(beside) {
            Some(file) => Template::read(&file)?.json,
            None => Template::parse(template::TEXT.to_owned())?.json,
        };
        let packages = self.functions.ready()?.map_or_else(|| self.functions.build(), Ok)?;

        let mut manifest = parameters::derived(&config, packages.architecture);
        let functions = packages.functions.iter().map(|(name, file)| (*name, "bootstrap", file));
        for (part, entry, file) in iter::once(("config", CONFIG, &path)).chain(functions) {
            let content =
                fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
            let name = content_name(part, &content, "zip");
            // Terraform packages at each plan, and compressing takes most of the time.
            if !self.out.join(&name).exists() {
                self.write(&name, &zip(entry, &content)?)?;
            }
            manifest.insert(take_from_bucket(&mut template, part)?, name);
        }
        drop_transform(&mut template)?;
        let text = format!("{template:#}\n");
        let name = content_name("template", text.as_bytes(), "json");
        self.write(&name, text.as_bytes())?;
        manifest.insert("Template".to_owned(), name);
        self.write(MANIFEST, format!("{:#}\n", json!(manifest)).as_bytes())?;

        if common.json {
            return output::json(&manifest);
        }
        say!("Packaged {}. See {}.", config.environment, self.out.join(MANIFEST).display());
        Ok(())
    }

    /// Writes a file whole or not at all, because a later run trusts any file of the right name.
    fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let partial = self.out.join(format!(".{name}.{}", std::process::id()));
        make_ignored_folder(&self.out)
            .and_then(|()| fs::write(&partial, bytes))
            .and_then(|()| fs::rename(&partial, self.out.join(name)))
            .with_context(|| format!("cannot write to {}", self.out.display()))
    }
}

/// Names a file after its content, because CloudFormation notices only a change of name.
fn content_name(part: &str, content: &[u8], extension: &str) -> String {
    format!("{part}-{}.{extension}", hex::encode(&Sha256::digest(content)[..16]))
}

fn zip(entry: &str, content: &[u8]) -> Result<Vec<u8>> {
    let options = SimpleFileOptions::default()
        .compression_method(CompressionMethod::Deflated)
        .last_modified_time(DateTime::default())
        .unix_permissions(0o755);
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    archive.start_file(entry, options)?;
    archive.write_all(content)?;
    Ok(archive.finish()?.into_inner())
}

/// Replaces a part's local folder with an object, and returns the parameter that names the object.
fn take_from_bucket(template: &mut Value, part: &str) -> Result<String> {
    let title = part[..1].to_uppercase() + &part[1..];
    let (resource, property) = match part {
        "config" => ("ConfigLayer".to_owned(), "Content"),
        _ => (format!("{title}Function"), "Code"),
    };
    let Some(location) =
        template.pointer_mut(&format!("/Resources/{resource}/Properties/{property}"))
    else {
        bail!(problem(
            format!("the template's {resource} has no {property}"),
            "start again from `pokea template`, and redo any changes of your own",
        ));
    };
    let parameter = format!("{title}Zip");
    *location = json!({ "S3Bucket": { "Ref": BUCKET_PARAMETER }, "S3Key": { "Ref": parameter } });
    // The parameters have no default, so that a deployment cannot quietly keep the previous code.
    let declare = |what: &str| json!({ "Type": "String", "Description": what });
    template["Parameters"][&parameter] = declare(&format!("The key of the {part} zip file."));
    template["Parameters"][BUCKET_PARAMETER] =
        declare("The bucket of the zip files, in this Region.");
    Ok(parameter)
}

/// Removes SAM's transform, and refuses a template that has a resource which needs it.
fn drop_transform(template: &mut Value) -> Result<()> {
    let mut resources = template["Resources"].as_object().into_iter().flatten();
    let needs_sam =
        |it: &Value| it["Type"].as_str().is_some_and(|it| it.starts_with("AWS::Serverless::"));
    if let Some((name, _)) = resources.find(|(_, resource)| needs_sam(resource)) {
        bail!(problem(
            format!("the template's {name} is a SAM resource, which plain CloudFormation lacks"),
            "write it as a plain resource, or deploy with `pokea deploy`",
        ));
    }
    if let Some(sections) = template.as_object_mut() {
        sections.retain(|name, value| name != "Transform" || value != "AWS::Serverless-2016-10-31");
    }
    Ok(())
}

//! The files of a new project.

use anyhow::Result;
use pokea_inbox::Config;
use toml::Value;

use super::{CONFIG, SAMCONFIG, source::Source, starter::Tool, template};
use crate::error::problem;

/// The URL of the demo destination, which `pokea dev` itself serves.
pub const DEMO_URL: &str = "http://127.0.0.1:0/demo";
const SANDBOX: &str = "pokea.sandbox.toml";

/// The choices that were given to `pokea init`.
pub struct Plan {
    pub sources: Vec<Source>,
    pub production_url: String,
    pub sandbox_url: String,
    pub sign_as: Option<String>,
    pub stack: String,
    pub alarm_email: Option<String>,
    pub tool: Option<Tool>,
}

impl Plan {
    /// Each file's path and text.
    pub fn files(&self) -> Result<Vec<(&'static str, String)>> {
        let deployed_by = |options| match self.tool {
            None => format!(": `pokea deploy{options}`"),
            Some(_) => String::new(),
        };
        let production = format!(
            "# Production{}. The sandbox has {SANDBOX}, and a stack of its own.",
            deployed_by("")
        );
        let sandbox = format!(
            "# The sandbox{}. It shares no URL, key or event with\n\
             # production. To run it here: `pokea dev --config {SANDBOX} --data .pokea/sandbox`.",
            deployed_by(" --env sandbox")
        );
        let mut files = vec![
            (CONFIG, self.config(&production, "production", &self.production_url)?),
            (SANDBOX, self.config(&sandbox, "sandbox", &self.sandbox_url)?),
        ];
        files.extend(match self.tool {
            None => {
                vec![(SAMCONFIG, self.samconfig()), (template::FILE, template::TEXT.to_owned())]
            }
            Some(tool) => tool.files(&self.stack, self.alarm_email.as_deref().unwrap_or_default()),
        });
        Ok(files)
    }

    fn config(&self, heading: &str, environment: &str, url: &str) -> Result<String> {
        let mut text = format!(
            "{heading}\n# Keys never go here: see `pokea secret --help`.\n\n\
             environment = \"{environment}\"\n\n\
             # Each source is an endpoint, POST /webhooks/NAME. `pokea schemes` lists the senders."
        );
        for source in &self.sources {
            text += &source.table(environment)?;
        }
        if url == DEMO_URL {
            text += "\n# Port 0 means a demo that `pokea dev` serves. Put your application's \
                     URL here.";
        }
        text += &format!("\n[destinations.app]\nurl = {}\n", Value::from(url));
        if let Some(form) = &self.sign_as {
            text += &format!("sign_as = \"{form}\"\n");
        }
        for Source { name, .. } in &self.sources {
            text += &format!("\n[[routes]]\nsource = \"{name}\"\nto = \"app\"\n");
        }
        Config::parse(&text).map_err(|error| problem(error.message, error.help))?;
        Ok(text)
    }

    fn samconfig(&self) -> String {
        let overrides = match &self.alarm_email {
            Some(email) => {
                format!("parameter_overrides = [{}]", Value::from(format!("AlarmEmail={email}")))
            }
            None => r#"# parameter_overrides = ["AlarmEmail=you@example.com"]"#.to_owned(),
        };
        let section = |environment: &str, stack: &str| {
            format!(
                "\n[{environment}.deploy.parameters]\n\
                 stack_name = \"{stack}\"\n\
                 s3_prefix = \"{stack}\"\n\
                 resolve_s3 = true\n\
                 capabilities = \"CAPABILITY_IAM\"\n\
                 # region = \"eu-west-1\"\n\
                 # profile = \"{environment}\"\n\
                 {overrides}\n"
            )
        };
        format!(
            "# One section and one stack for each environment. Deploy with `pokea deploy`, which \
             gives\n# SAM the functions and the configuration.\nversion = 0.1\n{}{}",
            section("production", &self.stack),
            section("sandbox", &format!("{}-sandbox", self.stack)),
        )
    }
}

#[cfg(test)]
mod tests {
    use pokea_verify::Scheme;

    use super::*;

    #[test]
    fn every_built_in_scheme_makes_a_valid_project() {
        let plan = Plan {
            sources: Scheme::builtin_names().map(|it| Source::new(it, it).expect(it)).collect(),
            production_url: "https://app.example.com/hooks".into(),
            sandbox_url: DEMO_URL.into(),
            sign_as: None,
            stack: "pokea".into(),
            alarm_email: None,
            tool: None,
        };
        let (_, production) = plan.files().expect("valid files").remove(0);
        assert_eq!(Config::parse(&production).expect("valid").routes.len(), plan.sources.len());
    }
}

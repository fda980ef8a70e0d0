//! The files of a new project.

use anyhow::Result;
use pokea_inbox::Config;
use toml::Value;

use super::{CONFIG, SAMCONFIG, environment::config_name, source::Source, template};
use crate::error::problem;

/// What `pokea dev` serves itself.
pub const DEMO_URL: &str = "http://127.0.0.1:0/demo";
pub const FILES: [&str; 4] = [CONFIG, "pokea.sandbox.toml", SAMCONFIG, template::FILE];

/// What a person has chosen.
pub struct Plan {
    pub sources: Vec<Source>,
    pub production_url: String,
    pub sandbox_url: String,
    pub stack: String,
    pub alarm_email: Option<String>,
}

impl Plan {
    /// The text of each of [`FILES`].
    pub fn texts(&self) -> Result<[String; 4]> {
        let sandbox = config_name("sandbox");
        let production = format!(
            "# Production: `pokea deploy`. The sandbox has {sandbox}, and a stack of its own."
        );
        let sandbox = format!(
            "# The sandbox: `pokea deploy --env sandbox`. It shares no URL, key or event with\n\
             # production. To run it here: `pokea dev --config {sandbox} --data .pokea/sandbox`."
        );
        Ok([
            self.config(&production, "production", &self.production_url)?,
            self.config(&sandbox, "sandbox", &self.sandbox_url)?,
            self.samconfig(),
            template::TEXT.to_owned(),
        ])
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
            text += "\n# Port 0 stands for a demo that `pokea dev` serves. Put your application's \
                     URL here.";
        }
        text += &format!("\n[destinations.app]\nurl = {}\n", Value::from(url));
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
            stack: "pokea".into(),
            alarm_email: None,
        };
        let [production, ..] = plan.texts().expect("valid files");
        assert_eq!(Config::parse(&production).expect("valid").routes.len(), plan.sources.len());
    }
}

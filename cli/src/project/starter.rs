//! The files with which Terraform or CDK deploys a new project.

/// A tool that deploys instead of `pokea deploy`.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Tool {
    /// Terraform or OpenTofu
    Terraform,
    /// The AWS CDK, in TypeScript
    Cdk,
}

impl Tool {
    /// Each file's path and text. The module's and the construct's files are links into `infra/`.
    pub fn files(self, stack: &str, alarm_email: &str) -> Vec<(&'static str, String)> {
        let files: &[_] = match self {
            Self::Terraform => &[
                ("main.tf", include_str!("../../starters/terraform/root.tf")),
                ("pokea/main.tf", include_str!("../../starters/terraform/main.tf")),
                ("pokea/variables.tf", include_str!("../../starters/terraform/variables.tf")),
                ("pokea/outputs.tf", include_str!("../../starters/terraform/outputs.tf")),
            ],
            Self::Cdk => &[
                ("app.ts", include_str!("../../starters/cdk/app.ts")),
                ("pokea.ts", include_str!("../../starters/cdk/pokea.ts")),
                ("cdk.json", include_str!("../../starters/cdk/cdk.json")),
                ("package.json", include_str!("../../starters/cdk/package.json")),
                ("tsconfig.json", include_str!("../../starters/cdk/tsconfig.json")),
            ],
        };
        let fill =
            |text: &str| text.replace("STACK_NAME", stack).replace("ALARM_EMAIL", alarm_email);
        files.iter().map(|(path, text)| (*path, fill(text))).collect()
    }

    /// The commands that deploy, and what each does.
    pub fn steps(self) -> [(&'static str, &'static str); 2] {
        match self {
            Self::Terraform => [
                ("terraform init", "fetch the providers; `tofu` does as well"),
                ("terraform apply", "deploy production, and print its URL"),
            ],
            Self::Cdk => [
                ("npm install", "fetch the CDK; a new account also needs `npx cdk bootstrap`"),
                ("npx cdk deploy", "deploy production, and print its URL and its stack's name"),
            ],
        }
    }
}

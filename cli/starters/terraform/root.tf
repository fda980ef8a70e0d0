# The Region and the credentials come from the environment, as in AWS_REGION and AWS_PROFILE.
provider "aws" {}

# Keys never go here, and so never into the state: see `pokea secret --help`.
module "pokea" {
  source = "./pokea"

  name       = "STACK_NAME"
  config     = "pokea.toml"
  parameters = { AlarmEmail = "ALARM_EMAIL" }
  tags       = { application = "pokea" }
}

output "endpoint" {
  value = module.pokea.endpoint
}

# For the sandbox, put your application's URL in its file and uncomment this block.
# module "pokea_sandbox" {
#   source = "./pokea"
#
#   name   = "STACK_NAME-sandbox"
#   config = "pokea.sandbox.toml"
# }

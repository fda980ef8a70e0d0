# Deploys what `pokea package` writes. The template alone describes the stack.

terraform {
  required_version = ">= 1.5"

  required_providers {
    aws      = { source = "hashicorp/aws", version = ">= 5.0" }
    external = { source = "hashicorp/external", version = ">= 2.3" }
  }
}

locals {
  folder   = "${path.root}/.terraform/pokea/${var.name}"
  manifest = data.external.package.result
  files    = toset(["Template", "ConfigZip", "ReceiveZip", "WorkerZip", "SweepZip", "AdminZip"])
  derived  = { for name, value in local.manifest : name => value if !contains(local.files, name) }
  s3_host  = trimprefix(aws_s3_bucket.package.bucket_regional_domain_name, "${aws_s3_bucket.package.id}.")
  zips     = { for name, file in aws_s3_object.package : name => file.key if name != "Template" }
}

data "external" "package" {
  program = concat(
    [var.command, "package", "--json", "--config", var.config, "--out", local.folder],
    var.package_options,
  )

  lifecycle {
    postcondition {
      condition     = length(setintersection(keys(self.result), keys(var.parameters))) == 0
      error_message = "Take ${join(", ", setintersection(keys(self.result), keys(var.parameters)))} out of `parameters`: it follows from the configuration and the packages."
    }
  }
}

# This bucket holds only code and pokea.toml. Events are in the stack's own bucket.
resource "aws_s3_bucket" "package" {
  bucket_prefix = "pokea-package-"
  force_destroy = true
  tags          = var.tags
}

resource "aws_s3_object" "package" {
  for_each = local.files

  bucket = aws_s3_bucket.package.id
  key    = local.manifest[each.key]
  source = "${local.folder}/${local.manifest[each.key]}"

  # A failed update rolls back to the old files, so they are deleted only once the update has succeeded.
  lifecycle {
    create_before_destroy = true
  }
}

resource "aws_cloudformation_stack" "pokea" {
  name         = var.name
  template_url = "https://${local.s3_host}/${aws_s3_bucket.package.id}/${aws_s3_object.package["Template"].key}"
  parameters   = merge(var.parameters, local.derived, local.zips, { PackageBucket = aws_s3_bucket.package.id })
  capabilities = ["CAPABILITY_IAM"]
  iam_role_arn = var.role_arn
  tags         = var.tags
}

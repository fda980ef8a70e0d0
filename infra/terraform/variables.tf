variable "name" {
  description = "The stack's name, for `pokea --stack`. A new name is a new, empty inbox with a new URL."
  type        = string

  validation {
    condition     = can(regex("^[A-Za-z][A-Za-z0-9-]{0,63}$", var.name))
    error_message = "Use up to 64 letters, digits and -, a letter first."
  }
}

variable "config" {
  description = "The path of pokea.toml."
  type        = string
}

variable "parameters" {
  description = "The template's parameters, such as AlarmEmail. Join a list with commas."
  type        = map(string)
  default     = {}
}

variable "tags" {
  description = "For the stack and its resources."
  type        = map(string)
  default     = {}
}

variable "role_arn" {
  description = "A role for CloudFormation to act under, instead of the caller's."
  type        = string
  default     = null
}

variable "command" {
  description = "The `pokea` command. Its version is the one that is deployed."
  type        = string
  default     = "pokea"
}

variable "package_options" {
  description = "More options for `pokea package`, such as [\"--worker\", \"target/lambda/my-worker/bootstrap\"]."
  type        = list(string)
  default     = []
}

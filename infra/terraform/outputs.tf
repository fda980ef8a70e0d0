output "stack" {
  description = "For `pokea --stack`."
  value       = aws_cloudformation_stack.pokea.name
}

output "endpoint" {
  description = "Senders post to this URL followed by /webhooks/SOURCE."
  value       = aws_cloudformation_stack.pokea.outputs["Endpoint"]
}

output "outputs" {
  description = "All of the template's outputs, such as OperatorPolicy and AlarmTopic."
  value       = aws_cloudformation_stack.pokea.outputs
}

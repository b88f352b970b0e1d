output "name" {
  description = "The service's name."
  value       = terraform_data.service.input.name
}

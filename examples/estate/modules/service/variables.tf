variable "environment" {
  description = "The environment's name, such as prod."
  type        = string
}

variable "replicas" {
  description = "How many copies of the service run."
  type        = number
}

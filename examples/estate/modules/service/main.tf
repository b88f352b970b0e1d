# terraform_data stands in for a cloud's resources, so that this needs no account and no download.

resource "terraform_data" "service" {
  input = {
    name     = "web-${var.environment}"
    replicas = var.replicas
  }
}

resource "terraform_data" "log_retention" {
  input = "7 days"
}

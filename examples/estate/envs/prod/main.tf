module "web" {
  source = "../../modules/service"

  environment = "prod"
  replicas    = 3
}

output "service" {
  value = module.web.name
}

module "web" {
  source = "../../modules/service"

  environment = "staging"
  replicas    = 2
}

output "service" {
  value = module.web.name
}

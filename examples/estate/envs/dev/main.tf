module "web" {
  source = "../../modules/service"

  environment = "dev"
  replicas    = 1
}

output "service" {
  value = module.web.name
}

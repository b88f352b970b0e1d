import type { Site } from "./site.ts";

/** Reads a setting from Rancher, and keeps it in the blob named `key`. */
export function rancherProject({ storage }: Site, key: string) {
  return `terraform {
  required_providers {
    rancher2 = { source = "rancher/rancher2" }
  }
  backend "azurerm" {
    storage_account_name = "${storage.account}"
    container_name       = "${storage.container}"
    key                  = "${key}"
    use_azuread_auth     = true
  }
}

variable "RANCHER_URL" {}
variable "RANCHER_TOKEN" {}

provider "rancher2" {
  api_url   = var.RANCHER_URL
  token_key = var.RANCHER_TOKEN
  timeout   = "10s"
}

data "rancher2_setting" "version" {
  name = "server-version"
}

resource "terraform_data" "rancher_version" {
  input = data.rancher2_setting.version.value
}
`;
}

export function httpStateProject({ addresses }: Site, value: string) {
  return `terraform {
  backend "http" {
    address = "https://${addresses.httpState}/state"
  }
}

resource "terraform_data" "value" {
  input = "${value}"
}
`;
}

image: { repository: registry.example.com/landfall }
orgAllowlist: git.example.com/Platform/*
bitbucket:
  user: landfall
  token: forge-token
  secret: hook-secret
  baseURL: https://git.example.com/bitbucket

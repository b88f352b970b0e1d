/** Where one GitHub keeps its pages and git, and its two APIs. */
export interface Site {
  web: string;
  rest: string;
  graphql: string;
}

export function siteAt(url: string): Site {
  const host = /^(?:api\.)?(github\.com|[^.]+\.ghe\.com)$/.exec(new URL(url).host)?.[1];
  if (!host) return { web: url, rest: `${url}/api/v3`, graphql: `${url}/api/graphql` };
  return { web: `https://${host}`, rest: `https://api.${host}`, graphql: `https://api.${host}/graphql` };
}

// A real OpenID provider on loopback. Whoever signs in types their own claims. It ends with its standard input.
import { generateKeyPairSync } from "node:crypto";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

const [library, client] = process.argv.slice(2);
const { default: Provider } = await import(library);

const server = createServer();
await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
const issuer = `http://localhost:${server.address().port}`; // to a browser, another site than 127.0.0.1
const people = new Map();
const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });

const provider = new Provider(issuer, {
  clients: [JSON.parse(client)],
  jwks: { keys: [{ ...key, kid: "only" }] },
  cookies: { keys: ["for tests"] },
  pkce: { required: () => true },
  claims: { profile: ["preferred_username", "eppn", "groups", "realm_access"], email: ["email", "email_verified"] },
  features: { devInteractions: { enabled: false }, registration: { enabled: true } }, // its own pages load a web font
  findAccount: (_, sub) => ({ accountId: sub, claims: () => people.get(sub) }),
  renderError: (context, out) => (context.body = JSON.stringify(out)),
});

// By path: a `status` in place of the answer, or `fields` to change in it.
let changes = {};
let secretCameIn;
provider.use(async (context, next) => {
  await next();
  if (context.path === "/token") secretCameIn = context.get("Authorization") ? "header" : "body";
  const { status, fields } = changes[context.path] ?? {};
  if (status) Object.assign(context, { body: "<p>Not here</p>", status });
  if (fields) context.body = { ...context.body, ...fields };
});

async function interact(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  if (request.method === "GET") {
    response.setHeader("Content-Type", "text/html");
    return response.end('<form method="post"><label>Claims <input name="claims"></label><button>Go on</button></form>');
  }
  const claims = JSON.parse(new URLSearchParams(await text(request)).get("claims"));
  if (claims.error) return provider.interactionFinished(request, response, claims);
  people.set(claims.sub, claims);
  const grant = new provider.Grant({ accountId: claims.sub, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId: claims.sub }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, result);
}

const answer = provider.callback();
server.on("request", async (request, response) => {
  if (request.url.startsWith("/interaction/")) return interact(request, response);
  if (request.url !== "/test") return answer(request, response);
  changes = JSON.parse(await text(request));
  response.end(secretCameIn);
});
process.stdin.on("end", () => process.exit()).resume();
console.log(`Ready at ${issuer}`);

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import { text } from "node:stream/consumers";
import test from "node:test";
import { pathToFileURL } from "node:url";

import { Lab, press, says, shows } from "./lab.js";

/** Sends the path and the headers as they are, which `fetch` would not. */
async function ask(url, path, headers = {}, body = undefined) {
  const { hostname, port } = new URL(url);
  const request = http.request({ hostname, port, path, headers, method: body ? "POST" : "GET" });
  const [response] = await once(request.end(body), "response");
  return [response.statusCode, await text(response)];
}

test("only the holder of the token is answered, at our host and from our origin", async (t) => {
  const lab = new Lab(t);
  lab.copy("fixtures/v2/corpus", "corpus");
  const [{ url, stop }, other] = [await lab.serve("corpus"), await lab.serve("corpus")];
  const { hostname, port, pathname: home, origin } = new URL(url);
  assert.equal(hostname, "127.0.0.1");
  const json = { "content-type": "application/json" };
  for (const [expected, path, headers, body] of [
    [200, home],
    [200, `${home}api/places`, { host: `localhost:${port}` }],
    [401, "/"],
    [401, "/api/places"],
    [401, `${new URL(other.url).pathname}api/places`],
    [403, `${home}api/places`, { host: `studio.example:${port}` }],
    [403, `${home}api/places`, { origin: "null" }],
    [403, `${home}api/apply`, { ...json, origin: new URL(other.url).origin }, '{"in":"corpus"}'],
    [415, `${home}api/apply`, { "content-type": "text/plain", origin }, '{"in":"corpus"}'],
    [405, `${home}api/apply?in=corpus`],
  ]) {
    assert.equal(
      (await ask(url, path, headers, body))[0],
      expected,
      `${path} ${JSON.stringify(headers)}`,
    );
  }
  assert.throws(() => lab.playtrace("studio", "corpus", "--port", port), /give another --port/);
  assert.throws(
    () => lab.playtrace("studio", "nowhere"),
    /nowhere does not exist; give a recording/,
  );
  assert.deepEqual(await stop("SIGINT"), [0, null]);
});

test("nothing is served from outside PATH, by name, by manifest or by link", async (t) => {
  const lab = new Lab(t);
  for (const folder of ["outside", "in/named", "in/linked"]) lab.copy("fixtures/v2/corpus", folder);
  lab.copy("fixtures/v2/run", "in/run");
  fs.writeFileSync(lab.path("secret"), '"secret"');
  fs.symlinkSync(lab.path("outside"), lab.path("in/alias"));
  for (const part of ["video", "corrections"]) {
    fs.rmSync(lab.path("in/linked", part), { recursive: true });
    fs.symlinkSync(lab.path("outside", part), lab.path("in/linked", part));
  }
  for (const name of ["predictions.png", "lasi.json"]) {
    fs.symlinkSync(lab.path("secret"), lab.path("in/run/eval", name));
  }
  const manifest = fs.readFileSync(lab.path("outside/corpus.json"), "utf8");
  fs.writeFileSync(
    lab.path("in/named/corpus.json"),
    manifest.replace('"video/', '"../../outside/video/'),
  );
  const id = `${JSON.parse(manifest).recordings[0].id}-0000`;

  const { url } = await lab.serve("in");
  for (const [path, refusal] of [
    ["../secret", /nothing at this address/],
    ["..%2Fsecret", /nothing at this address/],
    ["api/overview?in=../outside", /nothing called/],
    [`api/overview?in=${encodeURIComponent(lab.path("outside"))}`, /nothing called/],
    ["api/overview?in=alias", /nothing called/],
    [`api/frames?in=named&id=${id}&first=0&count=1`, /outside the corpus/],
    [`api/frames?in=linked&id=${id}&first=0&count=1`, /leads out of/],
    [`api/edits?in=linked&id=${id}`, /leads out of/],
    ["api/picture?in=run&of=predictions", /leads out of/],
    ["api/picture?in=run&of=../../secret", /unknown variant/],
    ["api/run?in=run", /"lasi":null.*leads out of/],
  ]) {
    assert.match((await ask(url, new URL(url).pathname + path))[1], refusal, path);
  }
});

test("names and tasks stay text", async (t) => {
  const lab = new Lab(t);
  const markup = (name) => `</script><!--"'><u id=${name}>&amp; $& ${name}`;
  const [game, tester, task, written] = ["game", "tester", "task", "written"].map(markup);
  lab.curateMade("numbered", "--game", game.replace("/", ""), "--tester", tester, "--task", task);
  lab.playtrace("inspect", "corpus", "--html", "report.html");
  fs.renameSync(lab.path("corpus"), lab.path("<u> a&b=c?#%20+"));
  const page = await lab.open(pathToFileURL(lab.path("report.html")).href);
  const expectText = async (shown) => {
    await page.getByText(shown).first().waitFor();
    assert.equal(await page.locator("u").count(), 0);
  };
  await expectText(tester);
  await page.goto((await lab.serve("<u> a&b=c?#%20+")).url);
  await expectText(game.replace("/", ""));
  await page.getByRole("link", { name: tester }).click();
  await expectText(task);
  await page.locator(".thumbnail").first().click();
  await shows(page, 0);
  await press(page, "t");
  await page.keyboard.type(`${written}\n`);
  await says(page, written);
  await expectText(written);
});

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import { text } from "node:stream/consumers";
import test from "node:test";
import { pathToFileURL } from "node:url";

import { Harness, press, waitForStep, waitForToast } from "./support/harness.js";

/** Sends the path and the headers as they are, which `fetch` would not. */
async function ask(url, path, headers = {}, body = undefined) {
  const { hostname, port } = new URL(url);
  const request = http.request({ hostname, port, path, headers, method: body ? "POST" : "GET" });
  const [response] = await once(request.end(body), "response");
  return [response.statusCode, await text(response)];
}

test("only the holder of the token is answered, at our host and from our origin", async (t) => {
  const harness = new Harness(t);
  harness.copy("fixtures/v2/corpus", "corpus");
  const { url, stop } = await harness.serve("corpus");
  const other = await harness.serve("corpus");
  const { hostname, port, pathname: home, origin } = new URL(url);
  assert.equal(hostname, "127.0.0.1");
  const json = { "content-type": "application/json" };
  for (const [expected, path, headers, body] of [
    [200, home],
    [200, `${home}api/folders`, { host: `localhost:${port}` }],
    [401, "/"],
    [401, "/api/folders"],
    [401, `${new URL(other.url).pathname}api/folders`],
    [403, `${home}api/folders`, { host: `studio.example:${port}` }],
    [403, `${home}api/folders`, { origin: "null" }],
    [403, `${home}api/apply`, { ...json, origin: new URL(other.url).origin }, '{"in":"corpus"}'],
    [415, `${home}api/apply`, { "content-type": "text/plain", origin }, '{"in":"corpus"}'],
    [405, `${home}api/apply?in=corpus`],
    ...["search", "clips", "save-subset", "delete-subset"].flatMap((route) => [
      [401, `/api/${route}`, json, '{"in":"corpus"}'],
      [403, `${home}api/${route}`, { ...json, origin: "null" }, '{"in":"corpus"}'],
      [405, `${home}api/${route}?in=corpus`],
    ]),
  ]) {
    assert.equal(
      (await ask(url, path, headers, body))[0],
      expected,
      `${path} ${JSON.stringify(headers)}`,
    );
  }
  assert.throws(() => harness.playtrace("studio", "corpus", "--port", port), /give another --port/);
  assert.throws(
    () => harness.playtrace("studio", "nowhere"),
    /nowhere does not exist; give a recording/,
  );
  assert.deepEqual(await stop("SIGINT"), [0, null]);
});

test("nothing is served from outside PATH, by name, by manifest or by link", async (t) => {
  const harness = new Harness(t);
  for (const folder of ["outside", "in/named", "in/linked"])
    harness.copy("fixtures/v2/corpus", folder);
  harness.copy("fixtures/v2/run", "in/run");
  fs.writeFileSync(harness.path("secret"), '"secret"');
  fs.symlinkSync(harness.path("outside"), harness.path("in/alias"));
  for (const part of ["video", "corrections"]) {
    fs.rmSync(harness.path("in/linked", part), { recursive: true });
    fs.symlinkSync(harness.path("outside", part), harness.path("in/linked", part));
  }
  for (const name of ["predictions.png", "lasi.json"]) {
    fs.symlinkSync(harness.path("secret"), harness.path("in/run/eval", name));
  }
  const manifest = fs.readFileSync(harness.path("outside/corpus.json"), "utf8");
  fs.writeFileSync(
    harness.path("in/named/corpus.json"),
    manifest.replace('"video/', '"../../outside/video/'),
  );
  const id = `${JSON.parse(manifest).recordings[0].id}-0000`;

  const { url } = await harness.serve("in");
  for (const [path, refusal] of [
    ["../secret", /nothing at this address/],
    ["..%2Fsecret", /nothing at this address/],
    ["api/overview?in=../outside", /nothing called/],
    [`api/overview?in=${encodeURIComponent(harness.path("outside"))}`, /nothing called/],
    ["api/overview?in=alias", /nothing called/],
    [`api/frames?in=named&id=${id}&first=0&count=1`, /outside the corpus/],
    [`api/frames?in=linked&id=${id}&first=0&count=1`, /leads out of/],
    [`api/edits?in=linked&id=${id}`, /leads out of/],
    ["api/list?in=linked&of=marks", /leads out of/],
    ["api/list?in=alias@any&of=episodes", /nothing called/],
    ["api/download?in=named&job=../../secret", /no longer has this result/],
    ["api/picture?in=run&of=predictions", /leads out of/],
    ["api/picture?in=run&of=../../secret", /unknown variant/],
    ["api/run?in=run", /"lasi":null.*leads out of/],
  ]) {
    assert.match((await ask(url, new URL(url).pathname + path))[1], refusal, path);
  }
});

test("names and tasks stay text", async (t) => {
  const harness = new Harness(t);
  const markup = (name) => `</script><!--"'><u id=${name}>&amp; $& ${name}`;
  const [game, tester, task, written] = ["game", "tester", "task", "written"].map(markup);
  harness.curateSynthetic(
    "numbered",
    "--game",
    game.replace("/", ""),
    "--tester",
    tester,
    "--task",
    task,
  );
  harness.playtrace("inspect", "corpus", "--html", "report.html");
  fs.renameSync(harness.path("corpus"), harness.path("<u> a&b=c?#%20+"));
  const page = await harness.open(pathToFileURL(harness.path("report.html")).href);
  const expectText = async (shown) => {
    await page.getByText(shown).first().waitFor();
    assert.equal(await page.locator("u").count(), 0);
  };
  await expectText(tester);
  await page.goto((await harness.serve("<u> a&b=c?#%20+")).url);
  await expectText(game.replace("/", ""));
  await page.getByRole("link", { name: tester }).click();
  await expectText(task);
  await page.locator(".thumbnail").first().click();
  await waitForStep(page, 0);
  await press(page, "t");
  await page.keyboard.type(`${written}\n`);
  await waitForToast(page, written);
  await expectText(written);
});

import assert from "node:assert/strict";
import fs from "node:fs";
import test from "node:test";

import { Harness, PLAYTRACE } from "./support/harness.js";

const CONFIG = `
consent_version = "spring"
consent_text = "We keep it for <b>two</b> years."
game_audio = true
[upload]
to = "s3://play/t07"
automatic = true
max_disk_gb = 50
`;
const DOOM = "-iwad /usr/share/games/doom/freedoom1.wad -nosound -nogui -geometry 320x240".split(
  " ",
);

/** Serves the page as the tray app does, on a private display on which Doom runs. */
async function openSetup(harness) {
  fs.writeFileSync(harness.path("playtrace.toml"), CONFIG);
  const display = await harness.start("Xvfb", ["-displayfd", "1", "-nolisten", "tcp", "-noreset"]);
  const env = {
    DISPLAY: `:${display.line}`,
    HOME: harness.folder,
    XDG_CONFIG_HOME: harness.path("own"),
    PULSE_SERVER: `unix:${harness.path("none")}`,
    SDL_RENDER_DRIVER: "software",
  };
  await harness.start("stdbuf", ["-oL", "/usr/games/crispy-doom", ...DOOM], env);
  const task = ["tray-task", '"Setup"', "--config", "playtrace.toml"];
  return harness.open(JSON.parse((await harness.start(PLAYTRACE, task, env)).line).Address);
}

test("the first run stores only what the tester has ticked, and consent can be withdrawn", async (t) => {
  const harness = new Harness(t);
  const page = await openSetup(harness);
  const stored = () =>
    fs
      .readdirSync(harness.folder, { recursive: true })
      .filter((name) => name.endsWith("consent.json"))
      .map((name) => JSON.parse(fs.readFileSync(harness.path(name))));
  const agree = () => page.getByRole("button", { name: "I agree" }).click();

  await page.getByText("We keep it for <b>two</b> years.").waitFor();
  await page.getByText("take over 50 GB").waitFor();
  await page.getByLabel("Your name").fill("Zoé");
  await agree();
  await page.getByText("there is no game to record").waitFor();
  assert.deepEqual(stored(), []);

  const doom = page.getByLabel("crispy-doom");
  while ((await doom.count()) === 0) await page.getByText("List the open windows again").click();
  await doom.check();
  await page.getByLabel("Upload my recordings automatically, 60 minutes").check();
  await agree();
  await page.getByText("no sound server answers").waitFor();
  const [{ terms, tester, games, ...choices }] = stored();
  assert.deepEqual([terms.version, tester, games[0].programs], ["spring", "Zoé", ["crispy-doom"]]);
  assert.deepEqual([choices.allows_audio, choices.allows_automatic_uploads], [false, true]);

  await page.reload();
  await page.getByRole("button", { name: "Withdraw my consent" }).click();
  await page.getByText("Nothing is recorded any more").waitFor();
  assert.deepEqual(stored(), []);
});

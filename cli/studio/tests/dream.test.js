import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";

import {
  Harness,
  TESTBED,
  burntNumber,
  press,
  waitForStep,
  waitForToast,
} from "./support/harness.js";

const RED_DISC = `
from PIL import Image, ImageDraw
image = Image.new("RGBA", (40, 40))
ImageDraw.Draw(image).ellipse((0, 0, 39, 39), "red")
image.save("red é.png")`;

async function openWorld(t, ...paths) {
  const harness = new Harness(t);
  harness.copy("fixtures/v2/whamm", "world");
  harness.python(RED_DISC);
  if (paths.includes("corpus")) harness.curateSynthetic("numbered");
  const page = await harness.open((await harness.serve("world", ...paths)).url);
  page.on("dialog", (dialog) => dialog.accept());
  return [harness, page];
}

const button = (page, name) => page.getByRole("button", { name, exact: true });
const frame = async (page) =>
  Number(await page.locator(".dream-screen").getAttribute("data-frame"));
const rows = (page) => page.locator(".branches li > p").allTextContents();
const waitUntilIdle = (page) => page.locator(".dream-screen:not([data-drawing])").waitFor();

function waitForFrame(page, time) {
  const isThere = (time) => document.querySelector(".dream-screen")?.dataset.frame >= time;
  return page.waitForFunction(isThere, time);
}

async function choose(page, name, file) {
  const [chooser] = await Promise.all([
    page.waitForEvent("filechooser"),
    button(page, name).click(),
  ]);
  await chooser.setFiles(file);
}

async function fetchFile(page, name, to) {
  const [download] = await Promise.all([page.waitForEvent("download"), button(page, name).click()]);
  await download.saveAs(to);
  return fs.readFileSync(to);
}

async function playWhile(page, act) {
  await button(page, "Play").click();
  await page.locator(".dream-screen[data-drawing]").waitFor();
  await act();
  await waitForFrame(page, (await frame(page)) + 3);
  await press(page, "Escape");
  await waitUntilIdle(page);
}

function pixel(rgb, x, y) {
  return [
    ...Buffer.from(rgb, "base64")
      .subarray(3 * (32 * y + x))
      .subarray(0, 3),
  ];
}

test("a user can play, branch, paste, save, reload and export", async (t) => {
  const [harness, page] = await openWorld(t);
  await page.getByRole("link", { name: "Play in world" }).click();
  await waitForFrame(page, 2);
  await playWhile(page, () =>
    Promise.all(["KeyW", "ArrowLeft"].map((item) => page.keyboard.down(item))),
  );
  await Promise.all(["KeyW", "ArrowLeft"].map((key) => page.keyboard.up(key)));
  const played = await frame(page);

  await page.getByRole("slider", { name: "Frame" }).fill("2");
  await button(page, "Frame 2, real").click();
  await press(page, "b");
  await page.locator(".branches li").nth(3).waitFor();
  await waitUntilIdle(page);
  const alternatives = Array(3).fill("From frame 2 · 10 frames");
  assert.deepEqual(await rows(page), [`Start · ${played + 1} frames`, ...alternatives]);

  await choose(page, "Paste a picture", harness.path("red é.png"));
  const layer = page.getByLabel("Picture to paste");
  await layer.waitFor();
  const { width } = await layer.boundingBox();
  await layer.click({ position: { x: width / 4, y: width / 4 } });
  await button(page, "Paste").click();
  await button(page, "Frame 12, edited").waitFor();
  await press(page, "m");
  await waitForFrame(page, 14);
  await button(page, "Stop").click();
  await waitUntilIdle(page);

  const bytes = await fetchFile(page, "Save", harness.path("tree é.json"));
  const { frames, current } = JSON.parse(bytes);
  const { held, mouse } = frames[played].input;
  assert.ok(held.includes("KeyW") && mouse[0] < 0, JSON.stringify(frames[played].input));
  const [edited, original] = ["edited", "drawn"].map((origin) =>
    frames.findLast(
      (item, index) =>
        item.origin === origin && index <= frames.findLastIndex((item) => item.origin === "edited"),
    ),
  );
  assert.deepEqual(pixel(edited.rgb, 8, 8), [255, 0, 0]);
  assert.deepEqual(pixel(edited.rgb, 24, 24), pixel(original.rgb, 24, 24));
  assert.notDeepEqual(edited.tokens, original.tokens);
  assert.equal(frames[current].origin, "drawn");

  const before = await rows(page);
  const last = await frame(page);
  await page.reload();
  await waitForFrame(page, 2);
  await button(page, "Frame 0, real").click();
  await press(page, "x");
  await page.getByRole("dialog").getByRole("button", { name: "Delete" }).click();
  await page.getByText("Nothing yet").waitFor();
  await choose(page, "Open", harness.path("tree é.json"));
  await waitForFrame(page, last);
  assert.deepEqual(await rows(page), before);
  assert.deepEqual(await fetchFile(page, "Save", harness.path("again.json")), bytes);

  await fetchFile(page, "Export video", harness.path("film.mp4"));
  const options = "-v error -count_frames -show_entries stream=width,nb_read_frames -of csv=p=0";
  const probed = execFileSync("ffprobe", [...options.split(" "), harness.path("film.mp4")]);
  assert.equal(`${probed}`.trim(), `512,${2 * (last + 1)}`);
});

test("a dream begins from a corpus, images or an old file, takes a gamepad, and names bad files", async (t) => {
  const [harness, page] = await openWorld(t, "corpus");
  await page.goto(`${page.url().split("#")[0]}#episode?in=corpus&id=numbered-0000&step=60`);
  await waitForStep(page, 60);
  assert.equal(await burntNumber(page), 60);
  await button(page, "Continue in world").click();
  await waitForFrame(page, 2);
  await page.evaluate(() => {
    navigator.getGamepads = () => [null, { connected: true, axes: [0, -1, 0.5, 0], buttons: [] }];
  });
  await playWhile(page, () => {});
  const { frames } = JSON.parse(await fetchFile(page, "Save", harness.path("tree.json")));
  // In step i, the mouse moves i counts.
  assert.deepEqual(
    frames.slice(1, 3).map(({ input }) => input.mouse[0]),
    [56 + 57, 58 + 59],
  );
  assert.ok(frames.at(-1).input.held.includes("KeyW") && frames.at(-1).input.mouse[0] > 0);

  await choose(page, "Start from images", [harness.path("red é.png"), harness.path("red é.png")]);
  await page.getByText("Start · 2 frames").waitFor();
  const old = fs.readFileSync(path.join(TESTBED, "fixtures/v1/tree.dream.json"), "utf8");
  const files = {
    "is damaged": old.slice(0, 500),
    "is too new": old.replace('"version":1', '"version":3'),
    "with its own run": old.replace('"side":32', '"side":64'),
  };
  for (const [words, text] of Object.entries(files)) {
    await choose(page, "Open", {
      name: "bad.json",
      mimeType: "text/plain",
      buffer: Buffer.from(text),
    });
    await waitForToast(page, words);
  }
  await choose(page, "Paste a picture", harness.path("tree.json"));
  await waitForToast(page, "tree.json is damaged, or is no picture");
  const buffer = Buffer.from(
    `\ufeff${old.replace(/"tokenizer":"\w+"/, '"tokenizer":"other"')}`,
    "utf16le",
  );
  await choose(page, "Open", { name: "old.json", mimeType: "text/plain", buffer });
  await page.getByText("From frame 2 · 10 frames").first().waitFor();
  await playWhile(page, () => {});
  await choose(page, "Open", path.join(TESTBED, "fixtures/v7/tree.dream.json"));
  await page.getByText("From frame 2 · 10 frames").nth(1).waitFor();
});

test("a wide world keeps its shape on the screen, in a saved tree and in a video", async (t) => {
  const harness = new Harness(t);
  harness.copy("fixtures/v7/whamm", "world");
  const page = await harness.open((await harness.serve("world")).url);
  await page.getByRole("link", { name: "Play in world" }).click();
  await waitForFrame(page, 1);
  await playWhile(page, () => {});
  const { width, height } = await page.locator(".dream-screen canvas").first().boundingBox();
  assert.equal((width / height).toFixed(1), "1.5");

  const { size, frames } = JSON.parse(await fetchFile(page, "Save", harness.path("tree.json")));
  assert.deepEqual([size, Buffer.from(frames.at(-1).rgb, "base64").length], ["24x16", 24 * 16 * 3]);
  await fetchFile(page, "Export video", harness.path("film.mp4"));
  const options = "-v error -show_entries stream=width,height -of csv=p=0";
  const probed = execFileSync("ffprobe", [...options.split(" "), harness.path("film.mp4")]);
  const [across, down] = `${probed}`.split(",").map(Number);
  assert.equal(across / down, 1.5);
});

test("a world model's scores are shown, and a run with no checkpoint says so", async (t) => {
  const [harness, page] = await openWorld(t);
  const { psnr } = JSON.parse(harness.playtrace("eval", "world", "--encoder", "none", "--json"));
  await page
    .getByRole("cell", { name: psnr.baseline.toFixed(2) })
    .first()
    .waitFor();
  fs.rmSync(harness.path("world/model.safetensors"));
  await page.getByRole("link", { name: "Play in world" }).click();
  await page.getByRole("alert").getByText("has no checkpoint yet").waitFor();
});

test("the picture stays in its card with many keys, and shortcuts work after a slider", async (t) => {
  const [, page] = await openWorld(t);
  await page.route("**/dream", async (route) => {
    if (route.request().postDataJSON().ask !== "about") return route.continue();
    const about = await (await route.fetch()).json();
    const more = [..."BCEFGHIJKLMNOPQRTUVXYZ"].map((letter) => `Key${letter}`);
    return route.fulfill({ json: { ...about, keys: [...about.keys, ...more] } });
  });
  await page.getByRole("link", { name: "Play in world" }).click();
  await waitForFrame(page, 2);
  const screen = page.locator(".dream-screen");
  const [inner, outer] = await Promise.all(
    [screen, page.locator(".card").filter({ has: screen })].map((item) => item.boundingBox()),
  );
  assert.ok(inner.x + inner.width <= outer.x + outer.width, JSON.stringify([inner, outer]));

  await page.getByRole("slider", { name: "Frame" }).click();
  await press(page, "b");
  await page.locator(".branches li").nth(2).waitFor();
});

test("an unsaved tree outlasts more training, and the earlier model's frames are marked", async (t) => {
  const [harness, page] = await openWorld(t, "corpus");
  await page.getByRole("link", { name: "world" }).first().click();
  await page.getByRole("link", { name: "Play in world" }).click();
  await waitForFrame(page, 2);
  await playWhile(page, () => {});
  const before = await rows(page);

  harness.playtrace("train", "corpus", "--out", "tuned", "--init", "world", "--steps", "1");
  fs.cpSync(harness.path("tuned"), harness.path("world"), { recursive: true });
  await page.goBack();
  await page.getByRole("link", { name: "Play in world" }).click();
  await page.getByText("Marked frames were drawn by world at step").waitFor();
  assert.deepEqual(await rows(page), before);
});

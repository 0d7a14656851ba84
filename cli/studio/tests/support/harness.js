// Gives a test a scratch folder, the real executables and Chromium.
// scripts/test-studio sets the environment variables that this reads.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

import { chromium } from "playwright-core";

export const TESTBED = fileURLToPath(new URL("../../../../testbed", import.meta.url));
const { PLAYTRACE_BIN, PLAYTRACE_CHROMIUM } = process.env;
export const PLAYTRACE = path.join(PLAYTRACE_BIN, "playtrace");
const READ_TABLE = `
import json, sys, pyarrow.parquet as pq
json.dump(pq.read_table(sys.argv[1]).to_pylist(), sys.stdout)`;

export function launch() {
  return chromium.launch({ executablePath: PLAYTRACE_CHROMIUM, args: ["--disable-quic"] });
}

export class Harness {
  folder = fs.mkdtempSync(path.join(os.tmpdir(), "café #1 "));
  #servers = [];
  #faults = [];
  #browser;

  /** The harness is cleaned up after the test, which fails if a page had an error of its own. */
  constructor(test) {
    test.after(async () => {
      await (await this.#browser)?.close();
      await Promise.all(this.#servers.map((server) => server.stop("SIGKILL")));
      fs.rmSync(this.folder, { recursive: true });
      assert.deepEqual(this.#faults, []);
    });
  }

  path(...parts) {
    return path.join(this.folder, ...parts);
  }

  copy(fromTestbed, to) {
    fs.cpSync(path.join(TESTBED, fromTestbed), this.path(to), { recursive: true });
  }

  #run(program, args) {
    const env = { ...process.env, PLAYTRACE_KEYS: this.path(".keys") };
    const options = { cwd: this.folder, env, encoding: "utf8", stdio: "pipe", maxBuffer: 1 << 28 };
    return execFileSync(program, args, options);
  }

  playtrace(...args) {
    return this.#run(PLAYTRACE, args);
  }

  /** Writes `made/numbered` and `made/notices`. */
  writeRecordings() {
    this.#run(path.join(PLAYTRACE_BIN, "playtrace-bench"), ["studio-recordings", "made"]);
  }

  /** Writes `made/team` and `made/later`. */
  writePlaytest() {
    this.#run(path.join(PLAYTRACE_BIN, "playtrace-bench"), ["studio-playtest", "made"]);
  }

  curateSynthetic(name, ...options) {
    this.writeRecordings();
    this.playtrace("curate", `made/${name}`, "--out", "corpus", ...options);
  }

  python(program, ...args) {
    return this.#run("python3", ["-c", program, ...args]);
  }

  /** Reads a table of the corpus with pyarrow, and with none of our code. */
  table(name) {
    return JSON.parse(this.python(READ_TABLE, `corpus/${name}`));
  }

  /** Starts a program that is ended after the test, and waits for the first line that it prints. */
  async start(program, args, env = {}) {
    const options = {
      cwd: this.folder,
      env: { ...process.env, ...env },
      stdio: ["pipe", "pipe", "ignore"],
    };
    const child = spawn(program, args, options);
    const exit = once(child, "exit");
    const stop = (signal) => (child.kill(signal), exit);
    this.#servers.push({ stop });
    for await (const line of createInterface(child.stdout)) return { line, stop };
    assert.fail(`${program} did not start`);
  }

  async serve(...args) {
    const { line, stop } = await this.start(PLAYTRACE, ["studio", ...args]);
    return { url: line, stop };
  }

  async open(url, options = {}) {
    const browser = await (this.#browser ??= launch());
    const page = await browser.newPage({ viewport: { width: 1440, height: 900 }, ...options });
    page.setDefaultTimeout(60_000);
    page.on("pageerror", (error) => this.#faults.push(error.message));
    page.on("console", (message) => {
      const isFault = message.type() === "error" && !message.text().includes("Failed to load");
      if (isFault) this.#faults.push(message.text());
    });
    page.on("request", (request) => {
      const { protocol, hostname } = new URL(request.url());
      if (protocol.startsWith("http") && hostname !== "127.0.0.1") this.#faults.push(request.url());
    });
    await page.goto(url);
    return page;
  }
}

export async function press(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

export function waitForStep(page, step) {
  return page.locator(`main:not([aria-busy]) .screen[data-step="${step}"]`).waitFor();
}

export function waitForToast(page, text) {
  return page.locator("#toast").getByText(text).waitFor();
}

/** The number that is burnt into the picture on screen. */
export function burntNumber(page) {
  return page.locator(".screen canvas").evaluate((canvas) => {
    const { data } = canvas.getContext("2d").getImageData(0, 4, canvas.width, 1);
    const isSet = (bit) => data[4 * Math.floor(((bit + 0.5) * canvas.width) / 10)] > 128;
    return [...Array(10).keys()].reduce((sum, bit) => sum + (isSet(bit) << bit), 0);
  });
}

/** The first and last step of each run of rows of which `holds` is true. */
export function spans(rows, predicate) {
  const found = [];
  rows.forEach((row, index) => {
    if (!predicate(row)) return;
    if (row.step > 0 && predicate(rows[index - 1])) found.at(-1)[2] = row.step;
    else found.push([row.episode_id, row.step, row.step]);
  });
  return found;
}

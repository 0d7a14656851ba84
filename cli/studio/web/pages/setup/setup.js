// The tray app's first-run page: what is stored, the tester's choices, consent, and then the checks.

import { card, code, errorMessage, heading, table, warnings } from "../../components/layout.js";
import { get, post } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { plural } from "../../lib/format.js";
import { choice } from "./choice.js";
import { GameChooser } from "./games.js";

const [main] = document.getElementsByTagName("main");
const problem = h("div", {});

/** @param {string[]} sentences */
function bullets(sentences) {
  return h("ul", {}, ...sentences.map((sentence) => h("li", {}, sentence)));
}

/** @param {SetupView} view */
function termsCard({ terms, folder, hotkeys }) {
  return card(
    "What is stored",
    `version ${terms.version}`,
    h("p", {}, "While one of your games is in front, playtrace stores this in ", code(folder), ":"),
    bullets(terms.stored),
    h("p", {}, "It never stores:"),
    bullets(terms.never_stored),
    h(
      "p",
      {},
      h("b", {}, "Pause before you type a password in a game: "),
      `press ${hotkeys[0]}. If you forget, ${hotkeys[2]} erases the last minute.`,
    ),
    terms.team_text && [h("p", {}, "Your team adds:"), h("blockquote", {}, terms.team_text)],
  );
}

/** @param {Terms} terms */
function uploadRemark({ upload_to: to, upload_endpoint: endpoint, max_disk_gb: cap }) {
  if (!to) return h("p", {}, "Nothing is sent over the network.");
  const deletion = `Once your recordings take over ${cap} GB, the oldest uploaded ones are deleted from this machine.`;
  return h(
    "p",
    {},
    "Uploads go to ",
    code(to),
    endpoint && [" at ", code(endpoint)],
    ". A recording with typed text waits until you have looked at that text. ",
    cap !== null && deletion,
  );
}

/** @param {SetupView} view */
async function showForm(view) {
  const { terms, answers } = view;
  // An answer to other terms does not carry over.
  const agreed = view.has_consent ? answers : null;
  const value = answers?.tester ?? view.suggested_name ?? "";
  const name = h("input", {
    type: "text",
    required: true,
    pattern: ".*\\S.*",
    maxlength: 64,
    value,
  });
  const audio = choice(
    "Store the game's own sound too. That includes any voice chat that the game itself plays.",
    agreed?.allows_audio ?? false,
  );
  const delay = plural(terms.upload_delay_minutes ?? 0, "minute");
  const uploads = choice(
    `Upload my recordings automatically, ${delay} after I have stopped playing.`,
    agreed?.allows_automatic_uploads ?? false,
  );
  const login = choice("Start playtrace when I log in.", answers?.starts_at_login ?? true);
  const games = new GameChooser(view);

  /** @param {Event} event */
  const consent = async (event) => {
    event.preventDefault();
    await post("consent", {
      terms,
      tester: name.value,
      allows_audio: audio.box.checked,
      allows_automatic_uploads: uploads.box.checked,
      starts_at_login: login.box.checked,
      games: games.chosen(),
    });
    showDone(view, !view.has_consent);
  };
  const withdraw = async () => {
    await post("withdraw", {});
    const rest =
      "Your recordings stay on this machine. Ask your team to delete any that were uploaded.";
    fill(main, heading("Nothing is recorded any more", rest));
  };
  const form = h(
    "form",
    { onsubmit: consent },
    termsCard(view),
    card(
      "Your choices",
      "",
      h("label", { class: "choice" }, "Your name, or the id that your team gave you", name),
      terms.asks_for_audio ? audio.element : h("p", {}, "No sound is stored."),
      uploadRemark(terms),
      terms.upload_delay_minutes !== null && uploads.element,
      login.element,
    ),
    games.element,
    problem,
    h(
      "div",
      { class: "tools" },
      h("button", { class: "primary" }, "I agree: record my play"),
      agreed &&
        h("button", { type: "button", class: "danger", onclick: withdraw }, "Withdraw my consent"),
    ),
  );
  const state = agreed
    ? "You have agreed to this, and may change your choices."
    : `${answers ? "The terms have changed. " : ""}Nothing is recorded until you agree.`;
  fill(main, heading("Set up playtrace", state), form);
  await games.refresh();
}

/**
 * @param {SetupView} view
 * @param {boolean} isFirstRun
 */
function showDone({ hotkeys }, isFirstRun) {
  const results = h("div", { role: "status" });
  const button = h("button", { onclick: () => check(results, button) }, "Check this machine");
  const actions = ["Pause, and resume", "Mark a moment, such as a bug", "Erase the last minute"];
  fill(problem);
  fill(
    main,
    heading("playtrace is set up", "It records whenever one of your games is in front."),
    card("This machine", "", results, button),
    card(
      "While you play",
      "",
      table(
        ["Press", "To"],
        hotkeys.map((keys, index) => [h("kbd", {}, keys), actions[index]]),
      ),
      h("p", {}, "Right-click the round icon in the tray to do the same, or to review and upload."),
      h(
        "p",
        {},
        "If you see no icon, start playtrace again to come back to this page. GNOME shows the icon only with the AppIndicator extension.",
      ),
    ),
    problem,
  );
  if (isFirstRun) check(results, button);
}

/**
 * @param {HTMLElement} results
 * @param {HTMLButtonElement} button
 */
async function check(results, button) {
  button.disabled = true;
  const advice =
    "A small window will flicker for a few seconds. Click on it once, and then leave the mouse and the keyboard alone.";
  fill(results, h("p", {}, h("progress", {}), " ", advice));
  /** @type {DoctorReport} */
  const { checks } = await post("check", {}).finally(() => (button.disabled = false));
  const kinds = { ok: "good", warning: "flag", failed: "bad" };
  const rows = checks.map(({ name, status, detail }) => [
    name,
    h("span", { class: `chip ${kinds[status]}` }, status),
    // Why the other encoders were passed over would read as a failure.
    status === "ok" ? detail.split(", as ")[0] : detail,
  ]);
  const verdict = checks.some(({ status }) => status === "failed")
    ? "A check has failed, so your play might be lost. Do what its line says, and check again."
    : "This machine can record. You may close this page.";
  fill(results, h("p", {}, h("b", {}, verdict)), table(["Check", "Result", ""], rows));
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  fill(problem, warnings([errorMessage(event.reason)]));
  if (!problem.isConnected) main.append(problem);
});
get("setup", {}).then((view) => showForm(/** @type {SetupView} */ (view)));

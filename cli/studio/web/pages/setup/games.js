// Lets a tester add a game that the team's settings lack, by choosing its open window.

import { card } from "../../components/layout.js";
import { get } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { choice } from "./choice.js";

export class GameChooser {
  /** @type {{ profile: GameProfile, box: HTMLInputElement, element: HTMLElement }[]} */
  #rows = [];
  #list = h("div", {});

  /** @param {SetupView} view */
  constructor({ terms, answers }) {
    for (const profile of answers?.games ?? []) this.#add(profile, null);
    this.element = card(
      "Games",
      "",
      terms.games.length > 0 && [
        h("p", {}, "Your team has listed these:"),
        h("ul", {}, ...terms.games.map((game) => h("li", {}, game))),
      ],
      h(
        "p",
        {},
        "To record another game, start it and choose it below. Every window of a program that you ",
        "choose is recorded, so never choose a browser. playtrace does not know the chat of such a ",
        "game, so pause before you type in it.",
      ),
      this.#list,
      h("button", { type: "button", onclick: () => this.refresh() }, "List the open windows again"),
    );
  }

  chosen() {
    return this.#rows.filter(({ box }) => box.checked).map(({ profile }) => profile);
  }

  async refresh() {
    /** @type {{ title: string, profile: GameProfile }[]} */
    const windows = await get("windows", {});
    this.#rows = this.#rows.filter(({ box }) => box.checked);
    for (const { title, profile } of windows) {
      const isListed = this.chosen().some(
        (own) => own.name === profile.name && own.title === profile.title,
      );
      if (!isListed) this.#add(profile, title);
    }
    const rows = this.#rows.map(({ element }) => element);
    fill(
      this.#list,
      rows.length > 0 ? rows : h("p", { class: "remark" }, "No other window is open."),
    );
  }

  /**
   * @param {GameProfile} profile
   * @param {string | null} title The title of its open window. A game that was chosen before has none.
   */
  #add(profile, title) {
    const label = [h("b", {}, profile.name), " ", title ?? profile.title];
    this.#rows.push({ profile, ...choice(label, title === null) });
  }
}

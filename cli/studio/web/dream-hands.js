// What the player does between two frames, by keyboard, mouse or gamepad.

const MOUSE_BUTTONS = ["left", "middle", "right", "back", "forward"];
/** In the order of the browser's standard gamepad. */
const PAD_BUTTONS =
  `south east west north left_bumper right_bumper left_trigger right_trigger select start left_stick right_stick dpad_up dpad_down dpad_left dpad_right guide`.split(
    " ",
  );
const DEAD_ZONE = 0.15;
/** The mouse's travel in a frame that makes a middling turn. */
const PIXELS_FOR_A_TURN = 30;

export class Hands {
  /** @type {Set<string>} */
  #down = new Set();
  /** @type {Set<string>} Down at any time since the last frame, so that a tap counts. */
  #touched = new Set();
  #moved = [0, 0];

  /**
   * It has the keyboard until the signal.
   * @param {About} about
   * @param {HTMLElement} screen
   * @param {AbortSignal} signal
   */
  constructor(about, screen, signal) {
    this.about = about;
    const options = { signal, capture: true, passive: false };
    /** @type {(name: string, isDown: boolean) => void} */
    const set = (name, isDown) => {
      if (isDown) this.#touched.add(name);
      this.#down[isDown ? "add" : "delete"](name);
    };
    /** @param {KeyboardEvent} event */
    const onKey = (event) => {
      if (event.key === "Escape") return;
      event.preventDefault();
      event.stopImmediatePropagation();
      set(event.code, event.type === "keydown");
    };
    addEventListener("keydown", onKey, options);
    addEventListener("keyup", onKey, options);
    addEventListener("blur", () => this.#down.clear(), { signal });
    screen.addEventListener("mousedown", ({ button }) => set(MOUSE_BUTTONS[button], true), options);
    addEventListener("mouseup", ({ button }) => set(MOUSE_BUTTONS[button], false), options);
    screen.addEventListener("contextmenu", (event) => event.preventDefault(), options);
    /** @param {WheelEvent} event */
    const onWheel = (event) => {
      event.preventDefault();
      this.#touched.add(event.deltaY < 0 ? "wheel_away" : "wheel_toward");
    };
    screen.addEventListener("wheel", onWheel, options);
    /** @param {MouseEvent} event */
    const onMove = ({ movementX, movementY }) => {
      this.#moved = [this.#moved[0] + movementX, this.#moved[1] + movementY];
    };
    screen.addEventListener("mousemove", onMove, options);
  }

  /** @returns {DreamInput} */
  take() {
    const { keys, axes, turn } = this.about;
    const [held, pad] = [new Set([...this.#touched, ...this.#down]), readPad()];
    pad.buttons.forEach((name) => held.add(name));
    /** @type {(more: string, less: string) => number} The model's own keys are left to it. */
    const arrows = (more, less) => (keys.includes(more) ? 0 : +held.has(more) - +held.has(less));
    const look = [
      arrows("ArrowRight", "ArrowLeft") + this.#moved[0] / PIXELS_FOR_A_TURN,
      arrows("ArrowDown", "ArrowUp") + this.#moved[1] / PIXELS_FOR_A_TURN,
    ];
    [this.#touched, this.#moved] = [new Set(), [0, 0]];

    // Whichever the model learnt from, the other stands in for it.
    const { left_x = 0, left_y = 0, right_x = 0, right_y = 0, right_trigger = 0 } = pad.axes;
    const asKeys = {
      KeyW: left_y,
      KeyS: -left_y,
      KeyD: left_x,
      KeyA: -left_x,
      left: right_trigger,
    };
    /** @type {Record<string, number>} */
    const asSticks = {
      left_x: +held.has("KeyD") - +held.has("KeyA"),
      left_y: +held.has("KeyW") - +held.has("KeyS"),
      right_x: look[0] / 2,
      right_y: -look[1] / 2,
    };
    if (turn || axes.length === 0) {
      for (const [key, amount] of Object.entries(asKeys)) if (amount > 0.5) held.add(key);
      [look[0], look[1]] = [look[0] + 2 * right_x, look[1] - 2 * right_y];
    }
    return {
      held: keys.filter((key) => held.has(key)),
      mouse: look.map((amount) => amount * turn),
      axes: axes.map((name) => pad.axes[name] || (turn ? 0 : (asSticks[name] ?? 0))),
    };
  }
}

function readPad() {
  const pad = navigator.getGamepads?.().find((pad) => pad?.connected);
  const stick = (/** @type {number} */ at) => {
    const value = pad?.axes[at] ?? 0;
    return Math.abs(value) > DEAD_ZONE ? value : 0;
  };
  /** @type {Record<string, number>} */
  const axes = {
    left_x: stick(0),
    left_y: -stick(1),
    right_x: stick(2),
    right_y: -stick(3),
    left_trigger: pad?.buttons[6]?.value ?? 0,
    right_trigger: pad?.buttons[7]?.value ?? 0,
  };
  return { axes, buttons: PAD_BUTTONS.filter((_, at) => pad?.buttons[at]?.pressed) };
}

// Collects the user's keyboard, mouse and gamepad input between two frames of a world model.

const MOUSE_BUTTONS = ["left", "middle", "right", "back", "forward"];
/** The buttons are in the order of the browser's standard gamepad. */
const PAD_BUTTONS =
  `south east west north left_bumper right_bumper left_trigger right_trigger select start left_stick right_stick dpad_up dpad_down dpad_left dpad_right guide`.split(
    " ",
  );
const DEAD_ZONE = 0.15;
/** Moving the mouse by this many pixels within a frame makes a typical turn. */
const PIXELS_PER_TURN = 30;

export class InputCapture {
  /** @type {Set<string>} */
  #down = new Set();
  /** @type {Set<string>} All that was pressed since the last frame, so that a short tap counts. */
  #pressed = new Set();
  #moved = [0, 0];

  /**
   * Captures the keyboard until `signal` aborts.
   * @param {ModelInfo} info
   * @param {HTMLElement} screen
   * @param {AbortSignal} signal
   */
  constructor(info, screen, signal) {
    this.info = info;
    const options = { signal, capture: true, passive: false };
    /** @type {(name: string, isDown: boolean) => void} */
    const set = (name, isDown) => {
      if (isDown) this.#pressed.add(name);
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
      this.#pressed.add(event.deltaY < 0 ? "wheel_away" : "wheel_toward");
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
    const { keys, axes, turn } = this.info;
    const held = new Set([...this.#pressed, ...this.#down]);
    const pad = readPad();
    pad.buttons.forEach((name) => held.add(name));
    /**
     * The arrows turn the camera, unless the model knows them as keys.
     * @type {(more: string, less: string) => number}
     */
    const arrows = (more, less) => (keys.includes(more) ? 0 : +held.has(more) - +held.has(less));
    const look = [
      arrows("ArrowRight", "ArrowLeft") + this.#moved[0] / PIXELS_PER_TURN,
      arrows("ArrowDown", "ArrowUp") + this.#moved[1] / PIXELS_PER_TURN,
    ];
    this.#pressed = new Set();
    this.#moved = [0, 0];

    // A gamepad can steer a model that learnt from keyboard and mouse, and the other way round.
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
  const stick = (/** @type {number} */ index) => {
    const value = pad?.axes[index] ?? 0;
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
  return { axes, buttons: PAD_BUTTONS.filter((_, index) => pad?.buttons[index]?.pressed) };
}

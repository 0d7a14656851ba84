// What the server sends. Times within an episode are in steps, as nanoseconds overflow a number.

type Mode = "gameplay" | "gui";
type PerMode<T> = Record<Mode, T>;
/** The first step, and the one after the last. */
type Span = [number, number];
type Child = Node | string | number | null | undefined | false | Child[];
type Query = Record<string, string | number | string[] | null | undefined>;
type Page = (query: URLSearchParams, signal: AbortSignal, folders: Folder[]) => Promise<Child>;
/** Returns the URL of the episodes that a query finds, or nothing in a page with no links. */
type SearchLink = (query: Query) => string | undefined;

interface Folder {
  name: string;
  kind: "corpus" | "recording" | "run";
  is_world: boolean;
  /** If this is a subset, the name of its corpus. */
  subset_of: string | null;
}

/** The seconds whose input was logged, was inferred by a model, or is missing. */
type SecondsByInput = Record<"logged" | "inferred" | "missing", number>;

interface PlayTime extends PerMode<number> {
  name: string;
  unlabelled: number;
  input: SecondsByInput;
}

interface Overview {
  recordings: number;
  episodes: number;
  steps: number;
  clips: number;
  formats: string[];
  total: PlayTime;
  games: PlayTime[];
  testers: PlayTime[];
  splits: PlayTime[];
  ledger: { status: "kept" | "flagged" | "left_out"; reason: string | null; seconds: number }[];
  held: PerMode<[string, number][]>;
  lags: [number, number][];
  outliers: Worst<{ lag_ms: number; drift_ms_per_minute: number | null }>;
  duplicates: Worst<{ seconds: number; share: number }>;
}

interface Worst<T> {
  count: number;
  listed: (T & { id: string; game: string; tester: string })[];
}

interface Coverage {
  read: number;
  recordings: number;
  faults: string[];
}

interface Motion extends Coverage {
  /** The number of steps in each bin, for each axis. */
  bins: PerMode<[number[], number[]]>;
}

interface EpisodeRow {
  episode_id: string;
  recording_id: string;
  game: string;
  tester: string;
  task: string;
  split: string | null;
  rate: number;
  steps: number;
  has_video: boolean;
  has_audio: boolean;
  /** A hash that changes when the pictures are replaced or the steps renumbered. */
  footage: string;
}

interface GalleryPage {
  episodes: (EpisodeRow & { matches: { steps: number; first: Span } | null })[];
  faults: string[];
  next: number | null;
}

type FilterWord =
  "game" | "build" | "tester" | "date" | "split" | "mode" | "screen" | "task" | "flags";
type FilterValues = Record<FilterWord, string[]>;
/** The values of each of a filter's parameters, such as `skip-flags`. */
type Filter = Record<string, string[]>;
/** The filters of a subset, under plural names such as `skip_games`. */
type StoredSelection = { from?: string; spans?: [] } & Record<string, string[]>;

interface ListPage<Row> {
  rows: Row[];
  /** The position of the page's first row, and the number of rows on all pages. */
  first: number;
  count: number;
  page_rows: number;
  /** The number of marks that are in the corpus's sources and in no step. */
  lost_marks: number;
  version: string;
}

interface RecordingFacts {
  recording_id: string;
  game: string;
  tester: string;
  build: string | null;
}

interface ListedEpisode extends RecordingFacts {
  episode_id: string;
  date: string | null;
  split: string;
  task: string;
  /** These two count the steps that pass the filter. */
  steps: number;
  seconds: number;
  seconds_by_input: SecondsByInput;
  total_steps: number;
}

interface Loss {
  reason: string;
  seconds: number;
}

interface RecordingRow extends RecordingFacts {
  source: string;
  date: string | null;
  recorded_seconds: number;
  usable_seconds: number;
  seconds_by_input: SecondsByInput;
  quality: number;
  reason: string | null;
  losses: Loss[];
}

interface TesterRow {
  tester: string;
  recordings: number;
  recorded_hours: number;
  usable_hours: number;
  seconds_by_input: SecondsByInput;
  last_date: string | null;
  games: { game: string; usable_hours: number }[];
  losses: Loss[];
}

interface MarkRow extends RecordingFacts {
  episode_id: string;
  step: number;
  /** The time since the recording began, and the same moment in UTC. */
  seconds: number;
  time: string | null;
  note: string | null;
  excluded: boolean;
  has_video: boolean;
  footage: string;
  revision: string;
}

interface ClipsReport {
  /** The name for the ZIP file. */
  name: string;
  clips: number;
  faults: string[];
}

interface SubsetRow {
  name: string;
  date: string;
  recordings: number;
  steps: number;
  seconds: number;
  filters: StoredSelection;
  removed_steps: number;
}

type SearchQuestion =
  | { kind: "image"; base64: string }
  | { kind: "words"; text: string; in_pictures: boolean }
  | { kind: "like"; episode_id: string; step: number }
  | { kind: "rare" };

/** A span of `steps` steps from `start` on, in which `step` matched best. */
interface SearchHit {
  episode_id: string;
  recording_id: string;
  step: number;
  start: number;
  steps: number;
  score: number;
  /** The task, note or screen's name that has the words. */
  matched?: string;
  game: string;
  tester: string;
  rate: number;
  has_video: boolean;
  footage: string;
}

interface SearchResults {
  hits: SearchHit[];
  /** Each sentence names something that could not be searched. */
  skipped: string[];
}

/** Steps of an episode, with the footage that they were numbered in. */
interface ShownSpan {
  episode_id: string;
  span: Span;
  footage: string;
}

interface JobProgress {
  stage: string;
  done: number;
  total: number;
}

interface JobStatus<Result> extends JobProgress {
  warnings: string[];
  /** One of these two is set once the job has ended. */
  result: Result | null;
  error: string | null;
}

interface Label {
  span: Span;
  mode: Mode | null;
  confidence: number;
  source: string | null;
}

type Tracks = Record<string, Span[]>;

interface Episode extends EpisodeRow {
  previous: string | null;
  next: string | null;
  pad_slots: string[];
  timeline: {
    labels: Label[];
    screens: { span: Span; id: string; name: string | null }[];
    keys: Tracks;
    buttons: Tracks;
    pad_buttons: Tracks;
    actions: Tracks;
    flags: Tracks;
    marks: Tracks;
    /** In a subset, these steps of the episode do not belong to it. */
    outside_subset: Span[];
    mouse_dx: number[];
    mouse_dy: number[];
    wheel: number[];
    /** This ends at the last step whose input was inferred. */
    input_confidence: (number | null)[];
    cursor: ([number, number] | null)[];
    pad_axes: number[][];
  };
  edits: Edits;
}

interface Change {
  mode?: Mode | null;
  exclude?: boolean | null;
  task?: string | null;
  /** An empty note removes an earlier one. */
  note?: string | null;
}

/** Marks a correction whose mode holds for the whole screen that its step shows. */
interface ScreenAnswer {
  name?: string | null;
}

interface Edits {
  /** A hash of the footage, a dot, and a hash of the corrections. */
  revision: string;
  /** The corrections that touch the episode. `number` is the position among the recording's. */
  corrections: (Change & {
    number: number;
    span: Span;
    screen: ScreenAnswer | null;
    erase: boolean;
  })[];
  /** The episode's task, once the saved corrections are applied. */
  task: string;
}

/** `removal` is the server's own index of a correction that it removed. */
type Operation =
  | { kind: "add"; span: Span; change: Change }
  | { kind: "answer"; screen: string; mode: Mode; name: string | null }
  | { kind: "remove"; number: number }
  | { kind: "restore"; number: number; removal: number };

interface EditResponse {
  edits: Edits;
  /** The operation that undoes the one that was saved. */
  inverse: Operation;
}

interface ScreenLabel {
  mode: Mode;
  name: string | null;
}

/** A screen's label is the one that it will have once the saved corrections are applied. */
interface ScreenRow extends ScreenLabel {
  id: string;
  /** The mode that the tables have now, and its confidence. */
  table_mode: Mode;
  confidence: number;
  share: number;
  state: "unanswered" | "confirmed" | "flipped" | "applied" | "removed";
  /** Whether the screen is one of its game's questions. */
  is_asked: boolean;
  /** These fields say where the screen's example is. */
  episode_id: string;
  step: number;
  footage: string;
  revision: string;
}

interface Game {
  name: string;
  screens: ScreenRow[];
}

interface Questions {
  games: Game[];
  version: string;
}

interface UncertainSpan {
  episode_id: string;
  span: Span;
  rate: number;
  /** The mode that the tables have. */
  mode: Mode;
  expected_errors: number;
  state: "unanswered" | "confirmed" | "flipped" | "excluded" | "mixed";
}

interface Queue extends Coverage {
  /** These counts include the spans that are not listed. */
  count: number;
  unanswered: number;
  spans: UncertainSpan[];
  version: string;
}

/** The bar at the top of Review, which both of its parts fill. */
interface ReviewBar {
  setTools(buttons: Child): void;
  setProgress(isFinished: boolean, ...text: Child[]): void;
}

type ChangeKind =
  | "correction"
  | "screen_answer"
  | "inferred"
  | "undo"
  | "excluded"
  | "included"
  | "task_added"
  | "task_removed";

interface ChangedSpan {
  episode_id: string;
  footage: string;
  step: number;
  steps: number;
  rate: number;
  kind: ChangeKind;
  /** A change of mode has the old mode and the new one. */
  from: Mode | null;
  to: Mode | null;
  task: string | null;
}

interface Status {
  /** The number of recordings whose corrections are not in their tables. */
  pending: number;
  /** Files of corrections that are gone. */
  lost: string[];
  /** A hash that changes with the tables and with the saved corrections. */
  version: string;
  job:
    | null
    | { state: "running"; stage: string; done: number; total: number }
    | { state: "failed"; error: string }
    | {
        state: "done";
        relabelled: number;
        faults: string[];
        totals: Partial<Record<ChangeKind, { spans: number; steps: number }>>;
        changes: ChangedSpan[];
      };
}

interface Recording {
  summary: {
    game: string;
    tester: string | null;
    task: string | null;
    start_unix_ns: number;
    seconds: number;
    recorded_seconds: number;
    finished: boolean;
    video_bytes: number;
    audio_bytes: number;
    key_presses: number;
    button_presses: number;
    marks: number;
    discards: number;
  };
  episodes: EpisodeRow[];
  /** The spans that look like typed text. */
  typed: (EpisodeRow & { span: Span })[];
  /** Whether the tester has looked at all of that text, and chosen to keep it. */
  keeps_typed: boolean;
  revision: string;
  faults: string[];
}

/** How far a cut goes beyond the steps that were chosen. */
interface CutExtent {
  seconds: number;
  before: number;
  after: number;
}

interface Scores {
  key_f1: number | null;
  motion_error: number | null;
  mode_accuracy: number | null;
  video_psnr: number;
}

/** The data that an evaluation was made on. Older evaluations have no `scored_on`. */
interface ScoredOn {
  step: number;
  corpus?: string | null;
  scored_on?: string;
}

interface Run {
  name: string;
  header: { model: string; preset: string; seed: number; steps: number; config?: object };
  metrics: Record<string, number>[];
  scores: (Scores & ScoredOn & { baselines: Record<string, Scores> }) | null;
  world_scores: WorldScores | null;
  idm_scores: IdmScores | null;
  lasi: Lasi | null;
  examples: Examples | null;
  has_predictions: boolean;
  /** It changes whenever `eval` draws its pictures again. */
  pictures_version: string;
  faults: string[];
}

/** The scores of an inverse dynamics model, and of its two baselines. */
type PerPredictor<T> = Record<"model" | "commonest" | "past_only", T | null>;

interface IdmScores extends ScoredOn {
  keys: (PerPredictor<number> & { name: string; mode: Mode; steps_down: number })[];
  axes: (PerPredictor<Record<"r" | "scale", number | null>> & { name: string; mode: Mode })[];
  macro_f1: PerPredictor<number>;
}

interface Lasi {
  axes: ({ axis: string } & Record<"association" | "donor_swap" | "zeroing", (number | null)[]>)[];
  samplers: {
    method: string;
    temperature: number;
    correlation: number | null;
    diversity: number;
    closed_loop: { mean_reward: number; standard_error: number | null } | null;
  }[];
}

interface Examples {
  rate: number;
  size: string;
  steps_per_frame: number;
  axes: string[];
  windows: {
    title: string;
    futures: { name: string; steps: { mode: Mode | null; held: string[]; axes: number[] }[] }[];
  }[];
}

type WithBaselines = Record<"model" | "floor" | "baseline", number | null>;

interface WorldScores
  extends
    ScoredOn,
    Record<
      | "psnr"
      | "frechet_distance"
      | "fvd"
      | "tokenized_distance"
      | "turns"
      | "wasserstein_distance"
      | "persistency_1"
      | "persistency_5",
      WithBaselines | null
    > {
  encoder: string | null;
  frames_per_second: number;
}

interface ModelInfo {
  model: string;
  step: number;
  tokenizer: string;
  /** A hash of the checkpoint. */
  weights: string;
  size: string;
  context: number;
  rate: number;
  stride: number;
  temperature: number;
  keys: string[];
  axes: string[];
  turn: number;
  clips: number;
}

interface DreamInput {
  held: string[];
  mouse: number[];
  axes: number[];
}

interface DreamFrame {
  rgb: string;
  tokens: number[];
  /** The input that led to this frame from the one before. */
  input: DreamInput;
  /** The model that generated the frame, if one did and that is known. */
  drawn_by?: string;
}

interface DreamNode extends DreamFrame {
  origin: "real" | "drawn" | "edited";
  parent: DreamNode | null;
  children: DreamNode[];
  time: number;
}

interface SavedDream {
  tokenizer: string;
  current: number | null;
  frames: (DreamFrame & { parent: number | null; origin: DreamNode["origin"] })[];
}

/** What the tray app asks a tester to agree to. */
interface Terms {
  version: string;
  stored: string[];
  never_stored: string[];
  team_text: string | null;
  games: string[];
  asks_for_audio: boolean;
  upload_to: string | null;
  upload_endpoint: string | null;
  upload_delay_minutes: number | null;
  max_disk_gb: number | null;
}

/** The server's profile of a game has more fields, which the page passes back as they are. */
interface GameProfile {
  name: string;
  title: string | null;
}

interface Consent {
  terms: Terms;
  tester: string;
  allows_audio: boolean;
  allows_automatic_uploads: boolean;
  starts_at_login: boolean;
  games: GameProfile[];
}

interface SetupView {
  terms: Terms;
  answers: Consent | null;
  has_consent: boolean;
  suggested_name: string | null;
  folder: string;
  hotkeys: [pause: string, mark: string, erase: string];
}

interface DoctorReport {
  checks: { name: string; status: "ok" | "warning" | "failed"; detail: string }[];
}

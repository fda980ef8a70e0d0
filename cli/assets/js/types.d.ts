// What the API answers. Times are RFC 3339.

type State =
  "dead" | "held" | "retrying" | "pending" | "dismissed" | "done" | "superseded" | "unrouted" | "erased";

interface Inbox {
  environment: string;
  dev: boolean;
  sources: Record<string, string>;
  destinations: Record<string, string>;
  known_sources: string[];
  known_destinations: string[];
}

interface Count {
  count: number;
  more: boolean;
}

interface SourceStatus {
  backlog: Count;
  oldest_pending: string | null;
  dead: Count;
  held: Count;
  unrouted: Count;
}

interface DestinationStatus {
  backlog: Count;
  oldest_pending: string | null;
  dead: Count;
  paused: string | null;
  health: "well" | "failing" | "stalled";
  removed: boolean;
  pace: Pace;
}

interface Pace {
  reason: "failing" | "throttled" | "rate" | "concurrency" | "slow" | "backlog" | null;
  limit: number | null;
  per_second: number | null;
  due: number;
  seconds_left: number | null;
}

interface Status {
  total: SourceStatus;
  sources: Record<string, SourceStatus>;
  destinations: Record<string, DestinationStatus>;
  troubles: Record<string, string>;
}

interface Traffic {
  start: string;
  sources: Record<string, number[]>;
  cut_off: string | null;
}

interface Refusals {
  reason: string;
  meaning: string;
  status: number;
  may_lose_events: boolean;
  count: number;
  last: string;
}

interface SourceArrivals {
  last_accepted: string | null;
  silent: boolean;
  refusals: Refusals[];
  refusing: boolean;
  quarantined: number;
  catch_up_failure: string | null;
}

interface Arrivals {
  sources: Record<string, SourceArrivals>;
  unknown_paths: Refusals[];
  latest_unknown_path: string | null;
}

interface Summary {
  source: string;
  id: string;
  type: string;
  state: State;
  received: string;
  size: number;
  attempts: number;
  variant: boolean;
  delivery_states: Record<string, Delivery["state"]>;
  key: string;
}

interface Listing {
  events: Summary[];
  unreadable: string[];
  examined: number;
  next: { at: number; key: string } | null;
}

interface Attempt {
  number: number;
  at: string;
  duration_ms: number;
  status: number | null;
  error: string | null;
}

interface Delivery {
  destination: string;
  state: "pending" | "retrying" | "done" | "superseded" | "dead" | "dismissed" | "cancelled";
  destination_removed: boolean;
  route: number | null;
  superseded_by: { key: string; id: string | null } | null;
  idempotency_key: string;
  attempts: number;
  history: Attempt[];
  running_since: string | null;
  due: string | null;
  wait: "paused" | "no_key" | "busy_entity" | "slow_destination" | null;
}

interface Action {
  at: string;
  kind: "replayed" | "replayed_with_new_key" | "released" | "dismissed" | "erased";
  by: string | null;
  destinations: string[];
  hold: EventDetails["hold"];
  reason: string | null;
}

interface Variant extends Summary {
  changed: string[];
}

interface EventDetails extends Summary {
  content_type: string | null;
  reference: string | null;
  batch: string | null;
  cause: string | null;
  items: number | null;
  hold:
    | "variant"
    | "repeated_content"
    | "reused_signature"
    | "unknown_source"
    | "unsplit_batch"
    | "other_shape"
    | null;
  via: "catch_up" | "quarantine" | null;
  repeats: string | null;
  actions: Action[];
  cut: string[];
  source_removed: boolean;
  releasable: boolean;
  erased: string | null;
  expires: string | null;
  deliveries: Delivery[];
  effects: Summary[];
  variants: Variant[];
  more_variants: number;
}

interface RequestContext {
  method: string;
  query: string;
  headers: Record<string, string>;
  forwarded: string[];
  envelope: unknown;
}

interface RouteVerdict {
  route: number;
  to: string;
  when: string | null;
  transforms: boolean;
  reconciles: boolean;
  lacks_state: boolean;
  verdict: "taken" | "other_type" | "not_met" | "failed";
  error?: string;
  reason?: string;
}

interface Formatted {
  text: string;
  form: "json" | "fields" | "text" | "bytes";
  utf8: boolean;
  truncated: boolean;
}

interface Diff {
  lines: { change: "same" | "removed" | "added" | "gap"; text: string }[];
  truncated: boolean;
}

interface Planned {
  key: string;
  withheld: string[];
  destinations: string[];
}

interface Plan {
  events: Planned[];
  unreadable: number;
  spared: number;
  paused: string[];
}

/** The answer to each GET, by its path under `/api`. */
interface Answers {
  inbox: Inbox;
  arrivals: Arrivals;
  status: Status;
  traffic: Traffic;
  events: Listing;
  find: Summary[];
  details: EventDetails;
  routes: RouteVerdict[];
  preview: Formatted | null;
  body: Formatted;
  context: RequestContext;
  diff: Diff;
}

/** The answer to each POST. */
interface Results {
  plan: Plan;
  limit: null;
  replay: number;
  dismiss: number;
  release: null;
  pause: null;
  resume: null;
}

// What the page's modules pass each other.

/** A query, whose empty values are left out. */
type Params = Record<string, string | number | null | undefined>;

/** What an element can hold. Only text and nodes show, so that `condition && node` works. */
type Child = Node | string | false | null | undefined | Child[];

interface Dialog {
  /** The focus starts on the button that closes the dialog, so that a stray Enter confirms nothing. */
  show(text: Child, leave: string, action?: Child): void;
  ask(text: Child, verb: string): Promise<boolean>;
  /** Shows progress. No button gets the focus, so that a second Enter stops nothing. */
  work(text: Child, leave?: string): void;
  close(): void;
  /** Aborted when the dialog closes, also by Escape. */
  closed: AbortSignal;
}

/** One visit to a page. `signal` is aborted when the person leaves the page. */
interface Visit {
  page: HTMLElement;
  inbox: Inbox;
  query: Record<string, string>;
  signal: AbortSignal;
}

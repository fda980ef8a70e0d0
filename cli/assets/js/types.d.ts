// What the API answers. Times are RFC 3339.

type State = "dead" | "held" | "retrying" | "pending" | "done" | "superseded" | "unrouted" | "erased";

interface Inbox {
  environment: string;
  dev: boolean;
  sources: Record<string, string>;
  destinations: Record<string, string>;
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
}

interface Status {
  total: SourceStatus;
  sources: Record<string, SourceStatus>;
  destinations: Record<string, DestinationStatus>;
}

interface Traffic {
  start: string;
  sources: Record<string, number[]>;
  cut_off: string | null;
}

interface Refusal {
  source: string | null;
  status: number;
  reason: string;
  count: number;
  last: string;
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
  key: string;
}

interface Listing {
  events: Summary[];
  unreadable: string[];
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
  state: "pending" | "retrying" | "done" | "superseded" | "dead" | "cancelled";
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

interface Variant extends Summary {
  changed: string[];
}

interface EventDetails extends Summary {
  content_type: string | null;
  reference: string | null;
  batch: string | null;
  cause: string | null;
  items: number | null;
  hold: "variant" | "repeated_content" | "reused_signature" | "unknown_source" | "unsplit_batch" | null;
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
  verdict: "taken" | "other_type" | "not_met" | "failed";
  error?: string;
  reason?: string;
}

interface Formatted {
  text: string;
  json: boolean;
  utf8: boolean;
  truncated: boolean;
}

interface Diff {
  lines: { change: "same" | "removed" | "added" | "gap"; text: string }[];
  truncated: boolean;
}

interface Plan {
  keys: string[];
  destinations: Record<string, number>;
  paused: string[];
}

/** The answer to each GET, by its path under `/api`. */
interface Answers {
  inbox: Inbox;
  refusals: Refusal[];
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
  plan: Plan;
}

// What the page's modules pass each other.

/** A query, whose empty values are left out. */
type Params = Record<string, string | number | null | undefined>;

/** What an element can hold. Only text and nodes show, so that `condition && node` works. */
type Child = Node | string | false | null | undefined | Child[];

/** One visit to a page. `signal` ends with it. */
interface Visit {
  page: HTMLElement;
  inbox: Inbox;
  query: Record<string, string>;
  signal: AbortSignal;
}

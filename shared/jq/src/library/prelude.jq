# As jq has them, where jaq differs.
def delpaths($paths): _delete($paths[]);
def del(f): _delete(path(f));
def join($separator): _join($separator);
def getpath($path): reduce ($path | _short_path)[] as $step (.; .[$step]);
def pick(f): . as $whole | reduce path(f) as $path (null; setpath($path; $whole | getpath($path)));
def from_entries: reduce .[] as $entry ({};
  . + ($entry | {(.key // .name // .Key // .Name): (if has("value") then .value else .Value end)}));
def with_entries(f): to_entries | map(f) | from_entries;

# In an array, the keys are memory that the meter sees.
def sort_by(f): _sort_by([f]);
def group_by(f): _group_by([f]);
def unique_by(f): [group_by(f)[][0]];
def unique: unique_by(.);

def IN(candidates): . as $value | any(candidates; . == $value);
def IN(values; candidates): any(values; . as $value | any(candidates; . == $value));
def INDEX(rows; key): reduce rows as $row ({}; . + {($row | key | tostring): $row});
def INDEX(key): INDEX(.[]; key);
def in(container): . as $key | container | has($key);
def inside(whole): . as $part | whole | contains($part);
def index($part): indices($part)[0];
def rindex($part): indices($part)[-1];
def leaf_paths: paths(scalars);
def fabs: abs;
def trunc: if . < 0 then ceil else floor end;

def @json: tojson;
def @uri: tostring | _percent_encode;
def @base64: tostring | _base64_encode;
def @base64d: tostring | _base64_decode;
# Slack reads only these three entities.
def @slack: tostring | _replace("&"; "&amp;") | _replace("<"; "&lt;") | _replace(">"; "&gt;");
def @html: @slack | _replace("'"; "&#39;") | _replace("\""; "&quot;");
def @csv: map(if isstring then "\"" + _replace("\""; "\"\"") + "\"" end) | join(",");
def @tsv:
  map(if isstring then
    _replace("\\"; "\\\\") | _replace("\t"; "\\t") | _replace("\r"; "\\r") | _replace("\n"; "\\n")
  end) | join("\t");

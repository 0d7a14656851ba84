// Gives chosen steps of a test's `corpus` a low confidence, so that a test of Review does not depend
// on where the labeller happens to be unsure. The next Apply labels a corrected recording afresh.

const SET_CONFIDENCES = `
import hashlib, json, os, sys, pyarrow as pa, pyarrow.parquet as pq
os.chdir("corpus")
manifest = json.load(open("corpus.json"))
for entry in manifest["recordings"]:
    old = entry["steps"]["path"]
    table = pq.read_table(old)
    rows = table.to_pylist()
    for row in rows:
        row["mode_confidence"] = 0.99
        for episode, first, last, confidence in json.loads(sys.argv[1]):
            if row["episode_id"] == episode and first <= row["step"] <= last:
                row["mode_confidence"] = confidence
    pq.write_table(pa.Table.from_pylist(rows, table.schema), old, compression="zstd")
    sha256 = hashlib.sha256(open(old, "rb").read()).hexdigest()
    entry["steps"] = {"path": f"{old.rsplit('-', 1)[0]}-{sha256[:12]}.parquet", "sha256": sha256}
    os.rename(old, entry["steps"]["path"])
text = lambda checksum: json.dumps({**manifest, "checksum": checksum}, separators=(",", ":"))
for name in "corpus.json", "corpus.backup.json":
    open(name, "w").write(text(hashlib.sha256(text("").encode()).hexdigest()))`;

/** Each span is an episode's id, a first and a last step, and a confidence. All else is certain. */
export function doubt(harness, ...spans) {
  harness.python(SET_CONFIDENCES, JSON.stringify(spans));
}

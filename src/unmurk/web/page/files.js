// Turning what was chosen, pasted or dropped into a sorted list of { name, file }.

const MAX_FILES = 2000;
// What a system or a camera leaves in a folder beside the pictures.
const STRAY = new RegExp(
  String.raw`/(\.|(__MACOSX|@eaDir|\$RECYCLE\.BIN)(/|$))|\.(thm|lrv|lrf|xmp|aae|db|ini)$`, "i",
);
const byName = new Intl.Collator(undefined, { numeric: true }).compare;

export function fromList(files) {
  const named = [...files].map((file) => ({ name: file.webkitRelativePath || file.name, file }));
  return sorted(named.filter(({ name }) => !isStray(name)));
}

export async function fromDrop(transfer) {
  // The items can be read only before the first `await`.
  const dropped = [...transfer.items]
    .filter((item) => item.kind === "file")
    .map((item) => ({ entry: item.webkitGetAsEntry(), file: item.getAsFile() }));
  const found = [];
  for (const { entry, file } of dropped) {
    if (entry?.isDirectory) await walk(entry, entry.name, found);
    else found.push({ name: file.name, file });
  }
  return sorted(found);
}

/** Whether a file was not chosen itself, but lay in a folder, and is not a picture of the user's. */
const isStray = (name) => name.includes("/") && STRAY.test(name);

async function walk(entry, name, found) {
  if (isStray(name) || found.length > MAX_FILES) return;
  try {
    if (entry.isFile) {
      found.push({ name, file: await new Promise(entry.file.bind(entry)) });
      return;
    }
    const reader = entry.createReader();
    // A reader gives a folder's entries a hundred at a time.
    for (let some; (some = await new Promise(reader.readEntries.bind(reader))).length; ) {
      for (const child of some) await walk(child, `${name}/${child.name}`, found);
    }
  } catch {
    found.push({ name, file: null });
  }
}

function sorted(found) {
  if (!found.length) throw new Error("That folder holds no photos or clips");
  if (found.length > MAX_FILES) {
    throw new Error(`That is more than ${MAX_FILES} files; restore them with the command`);
  }
  return found.sort((a, b) => byName(a.name, b.name));
}

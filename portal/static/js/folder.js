// A chosen folder becomes a tar file in the script's field, since a form's upload keeps no subfolders.

const BLOCK = 512;
const LEFT_OUT = new Set([".git", "__pycache__", ".ipynb_checkpoints", ".DS_Store"]);
const encoder = new TextEncoder();

function header(name, size, type) {
  const block = new Uint8Array(BLOCK);
  const put = (offset, text) => block.set(encoder.encode(text), offset);
  put(0, name);
  put(100, "0000644");
  put(124, size.toString(8).padStart(11, "0"));
  put(148, " ".repeat(8));
  put(156, type);
  put(257, "ustar\u000000");
  put(148, `${block.reduce((sum, byte) => sum + byte).toString(8).padStart(6, "0")}\0`);
  return block;
}

const padding = (size) => new Uint8Array((BLOCK - (size % BLOCK)) % BLOCK);

// The name goes in an extended header, where it may be long. That record begins with its own length.
export function member(file) {
  const rest = encoder.encode(` path=${file.webkitRelativePath}\n`);
  let size = rest.length;
  while (size !== rest.length + String(size).length) size++;
  return [header("name", size, "x"), String(size), rest, padding(size), header("file", file.size, "0"), file, padding(file.size)];
}

const chooser = document.getElementById("id_folder");

chooser?.addEventListener("change", () => {
  const all = [...chooser.files];
  if (!all.length) return;
  // A virtual environment is of no use on another machine.
  const environments = all
    .filter((file) => file.name === "pyvenv.cfg")
    .map((file) => file.webkitRelativePath.slice(0, -file.name.length))
    .filter((folder) => folder.split("/").length > 2);
  const files = all.filter(({ webkitRelativePath: path }) =>
    !path.split("/").some((part) => LEFT_OUT.has(part)) && !environments.some((folder) => path.startsWith(folder)));

  const name = `${all[0].webkitRelativePath.split("/")[0]}.tar`;
  const transfer = new DataTransfer();
  transfer.items.add(new File([...files.flatMap(member), new Uint8Array(2 * BLOCK)], name));
  const script = document.getElementById("id_script");
  script.files = transfer.files;
  script.dispatchEvent(new Event("change", { bubbles: true }));
  chooser.value = "";
});

document.getElementById("choose-folder")?.addEventListener("click", () => chooser.click());

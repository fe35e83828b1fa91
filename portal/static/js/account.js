// A key or a certificate is read here and sent as text, so that no upload of it touches the portal's disk.

const MOST_BYTES = 50_000;

for (const chooser of document.querySelectorAll("input[data-into]")) {
  chooser.addEventListener("change", () => {
    if (!chooser.files.length) return;
    // Unlike Blob.text(), a FileReader follows a byte order mark, which Windows gives to UTF-16 files.
    const reader = new FileReader();
    reader.onload = () => (document.getElementById(chooser.dataset.into).value = reader.result);
    reader.readAsText(chooser.files[0].slice(0, MOST_BYTES));
  });
}

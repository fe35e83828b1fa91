// The job form sends a ticked dataset as NAME=PLACE.

function join() {
  for (const row of document.querySelectorAll(".dataset-choice")) {
    const [box, place] = row.querySelectorAll("input");
    box.value = `${box.dataset.name}=${place.value}`;
  }
}

document.getElementById("dataset-choices").addEventListener("input", join);
// Going back restores what was typed, with no event.
document.addEventListener("submit", join, { capture: true });

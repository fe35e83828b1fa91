const MOST_CHARACTERS = 500_000;

export class Log {
  offset = 0;
  characters = 0;
  pending = new Text();

  constructor(element, cutNote) {
    this.element = element;
    this.cutNote = cutNote;
  }

  get url() {
    return `${this.element.dataset.url}?offset=${this.offset}`;
  }

  show({ lines, pending, offset, cut }) {
    const box = this.element;
    const atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 30;
    if (cut) {
      box.replaceChildren();
      this.characters = 0;
      this.cutNote.hidden = false;
    }
    this.offset = offset;
    this.characters += lines.length;
    this.pending.data = pending;
    box.append(...(lines ? [lines] : []), this.pending);
    while (this.characters > MOST_CHARACTERS) {
      this.characters -= box.firstChild.length;
      box.firstChild.remove();
      this.cutNote.hidden = false;
    }
    if (atEnd) box.scrollTop = box.scrollHeight;
  }
}

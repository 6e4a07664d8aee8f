// The whiteboard, on X6. The browser draws; the server decides what a drawing means, and says so on each box.
const BOX = { width: 150, height: 68 }, MARGIN = 14, MOST_UNDONE = 50;
const INK = "#1c2330", ARROW = "#6b7280", CHOSEN = "#1f7fc4";
const TONES = {
  "": { fill: "#ffffff", note: "#4b5563" },
  good: { fill: "#ffffff", note: "#00714f" },
  caution: { fill: "#fdf0cf", note: "#7a5200" },
  alarm: { fill: "#fbdcc6", note: "#9c3d00" },
};
const SIDES = ["top", "right", "bottom", "left"];
const DOT = { r: 5.5, magnet: true, fill: "#ffffff", stroke: CHOSEN, strokeWidth: 1.5 };
const LINE = { stroke: ARROW, strokeWidth: 1.6, targetMarker: { name: "block", width: 9, height: 8 } };

const shapeOf = ({ boxes, arrows }) => JSON.stringify([boxes.map(({ id, x, y }) => [id, x, y]), arrows]);
const contentOf = ({ boxes, arrows }) => JSON.stringify([boxes.map(({ id, settings }) => [id, settings ?? {}]), arrows]);
const editsOfOthers = ({ last_edits }, board) => JSON.stringify(Object.entries(last_edits).filter(([name]) => name !== board).sort());
const text = (refY, fontSize) => ({
  refX: 0.5, refY, fontSize, lineHeight: fontSize + 1, fontFamily: "Arial, sans-serif", textAnchor: "middle", textVerticalAnchor: "middle",
});
// X6's own wrapping breaks words. A box has room for two lines of each text.
const linesOf = (words, width) => words.match(new RegExp(`\\S.{0,${width - 1}}(?=\\s|$)|\\S{${width}}`, "g")) ?? [];
const wrapped = (words, width) => linesOf(words, width).slice(0, 2).join("\n");

class Board {
  constructor(root, data) {
    Object.assign(this, { root, data, paper: root.querySelector(".wb-paper"), past: [], future: [], chosen: data.chosen });
    // Edits are numbered, and kept through a reload until the server has them: see edits.py.
    this.name = crypto.getRandomValues(new Uint32Array(2)).join("-");
    this.editCount = 0;
    this.unsaved = JSON.parse(sessionStorage.getItem(`edits ${data.key}`)) ?? [];
    this.graph = new X6.Graph({
      container: this.paper.firstElementChild,
      async: false,
      grid: 2,
      panning: false,
      translating: { restrict: true },
      interacting: () => this.data.editable,
      connecting: {
        allowBlank: false, allowLoop: false, allowEdge: false,
        connector: { name: "rounded", args: { radius: 6 } },
        createEdge: () => this.graph.createEdge({ attrs: { line: LINE } }),
      },
    });
    this.graph.use((this.exporter = new X6.Export()));
    this.graph.on("cell:click", ({ cell }) => this.choose(cell.id));
    this.graph.on("blank:click", () => this.choose(null));
    this.graph.on("node:moved", ({ node }) => this.move(node.id, node.position()));
    // X6 is still using the edge that was dragged, so it is replaced a moment later.
    this.graph.on("edge:connected", ({ edge }) => setTimeout(() => this.join(edge.getSourceCellId(), edge.getTargetCellId())));
    this.paper.addEventListener("keydown", (event) => {
      if (event.key === "Delete" || event.key === "Backspace") this.remove();
      if (event.key.toLowerCase() === "z" && (event.ctrlKey || event.metaKey)) this[event.shiftKey ? "redo" : "undo"]();
    });
    root.addEventListener("click", ({ target, detail }) => {
      if (detail > 1 && !["undo", "redo"].includes(target.dataset.action)) return;
      if (target.dataset.part) this.add(target.dataset.part);
      else if (target.dataset.action) this[target.dataset.action]();
    });
    new ResizeObserver(() => requestAnimationFrame(() => this.fit())).observe(this.paper);
  }

  receive(data, send) {
    const isFirst = !this.drawing;
    const isSaved = ({ board, number }) => number <= (data.drawing.last_edits[board] ?? 0);
    const editableChanged = data.editable !== this.data.editable;
    this.keepUnsaved(data.editable ? this.unsaved.filter((edit) => !isSaved(edit)) : []);
    // An answer to an earlier edit must not take back a later one.
    const isLate = this.unsaved.length > 0 || (data.editable && data.drawing.revision < this.drawing?.revision);
    if (data.chosen !== this.data.chosen && !isLate && data.chosen !== this.told) this.chosen = data.chosen;
    Object.assign(this, { data, send });
    this.root.classList.toggle("editable", data.editable);
    if (isFirst && isLate) this.resume();
    if (isLate) return;

    const isNew = isFirst || editableChanged || shapeOf(data.drawing) !== shapeOf(this.drawing);
    if (!isFirst) this.updateHistory(data.drawing);
    this.drawing = data.drawing;
    if (isNew) this.draw();
    this.decorate();
  }

  keepUnsaved(edits) {
    this.unsaved = edits;
    if (edits.length) sessionStorage.setItem(`edits ${this.data.key}`, JSON.stringify(edits));
    else sessionStorage.removeItem(`edits ${this.data.key}`);
  }

  // The page was reloaded before the server had its last edits.
  resume() {
    this.drawing = { ...this.data.drawing, ...this.unsaved.at(-1).after };
    this.draw();
    setTimeout(() => this.tell());
  }

  updateHistory(stored) {
    if (editsOfOthers(stored, this.name) !== editsOfOthers(this.drawing, this.name)) {
      // Going back to an earlier drawing would take away what another tab has drawn.
      this.past = [];
      this.future = [];
    } else if (contentOf(stored) !== contentOf(this.drawing)) {
      this.remember(); // an edit in the sidebar
    }
  }

  remember() {
    Object.assign(this, { past: [...this.past, this.drawing].slice(-MOST_UNDONE), future: [] });
  }

  edit(changes, restored = false) {
    if (!this.data.editable) return;
    if (!restored) this.remember();
    const before = { boxes: this.drawing.boxes, arrows: this.drawing.arrows };
    const after = { boxes: changes.boxes ?? before.boxes, arrows: changes.arrows ?? before.arrows };
    this.editCount += 1;
    this.keepUnsaved([...this.unsaved, { board: this.name, number: this.editCount, before, after }]);
    this.drawing = { ...this.drawing, ...after };
    this.draw();
    this.tell();
  }

  tell() {
    this.decorate();
    this.told = this.chosen;
    this.send("board", { edits: this.unsaved, chosen: this.chosen });
  }

  choose(id) {
    if (!this.data.editable) return;
    this.paper.focus({ preventScroll: true });
    this.chosen = id;
    this.tell();
  }

  add(part) {
    const { boxes } = this.drawing, { columns, width, height } = this.data.grid;
    const isFree = ({ x, y }) => boxes.every((box) => Math.abs(box.x - x) > BOX.width || Math.abs(box.y - y) > BOX.height);
    const cells = Array.from({ length: 5 * this.data.most.boxes }, (_, n) => ({ x: width * (n % columns), y: height * Math.floor(n / columns) }));
    this.chosen = `n${Date.now().toString(36)}${boxes.length}`;
    this.edit({ boxes: [...boxes, { id: this.chosen, part, ...cells.find(isFree) }] });
  }

  move(id, { x, y }) {
    const moved = { x: Math.round(x - MARGIN), y: Math.round(y - MARGIN) };
    setTimeout(() => this.edit({ boxes: this.drawing.boxes.map((box) => (box.id === id ? { ...box, ...moved } : box)) }));
  }

  join(start, end) {
    const others = this.drawing.arrows.filter(([a, b]) => a !== start || b !== end);
    this.edit({ arrows: [...others, [start, end]].slice(0, this.data.most.arrows) });
  }

  get removable() {
    return Boolean(this.chosen && this.graph.hasCell(this.chosen)) && this.chosen !== this.data.users;
  }

  remove() {
    if (!this.removable) return;
    const { chosen } = this, { boxes, arrows } = this.drawing;
    this.chosen = null;
    this.edit({
      boxes: boxes.filter((box) => box.id !== chosen),
      arrows: arrows.filter((arrow) => !arrow.includes(chosen) && arrow.join(">") !== chosen),
    });
  }

  undo() { this.restore(this.past, this.future); }
  redo() { this.restore(this.future, this.past); }

  restore(from, to) {
    if (!from.length) return;
    to.push(this.drawing);
    this.edit(from.pop(), true);
  }

  draw() {
    const ports = this.data.editable
      ? { groups: Object.fromEntries(SIDES.map((position) => [position, { position, attrs: { circle: DOT } }])), items: SIDES.map((id) => ({ id, group: id })) }
      : [];
    this.graph.clearCells();
    for (const { id, x, y } of this.drawing.boxes) {
      this.graph.addNode({
        id, x: x + MARGIN, y: y + MARGIN, ...BOX, ports,
        markup: [{ tagName: "rect", selector: "body" }, { tagName: "text", selector: "label" }, { tagName: "text", selector: "note" }],
        attrs: { body: { rx: 7 }, label: { ...text(0.5, 13), fontWeight: 600 }, note: text(50, 11.5) },
      });
    }
    let detours = 0;
    for (const [source, target] of this.drawing.arrows) {
      // One that goes round has a lane of its own, and leaves a box beside where others arrive.
      const off = (cell, dx, dy) => ({ cell, anchor: { name: "center", args: { dx, dy } } });
      const route = this.isClear(source, target)
        ? { source, target }
        : { source: off(source, 30, 16), target: off(target, -30, -16), router: { name: "manhattan", args: { padding: 8 + 5 * (detours++ % 2), step: 5 } } };
      this.graph.addEdge({ id: `${source}>${target}`, ...route, zIndex: 0, attrs: { line: LINE } });
    }
    this.fit();
  }

  // An arrow is straight, unless it would pass behind another box.
  isClear(...ends) {
    const line = new X6.Line(...ends.map((id) => this.graph.getCellById(id).getBBox().center));
    return this.graph.getNodes().every((node) => ends.includes(node.id) || !node.getBBox().intersectsWithLine(line));
  }

  decorate() {
    const { palette, faces, editable, most } = this.data, { boxes } = this.drawing;
    for (const { id, part } of boxes) {
      const { label, note = "", tone = "", idle = false, lit = false } = faces[id] ?? { label: palette[part].title };
      const isMarked = lit || (editable && id === this.chosen), node = this.graph.getCellById(id);
      const isLong = linesOf(label, 19).length > 2;
      node.setAttrs({
        body: { fill: idle ? "#eceef1" : TONES[tone].fill, stroke: idle ? ARROW : palette[part].colour, strokeWidth: isMarked ? 4 : 1.6, strokeDasharray: idle ? "5 4" : "none" },
        label: { text: wrapped(label, isLong ? 23 : 19), fontSize: isLong ? 11.5 : 13, fill: idle ? ARROW : INK, refY: note ? 19 : 0.5 },
        note: { text: wrapped(note, 24), display: note ? "inline" : "none", fill: TONES[tone].note },
      });
      Object.assign(this.graph.findViewByCell(node).container.dataset, { label, tone: idle ? "idle" : tone });
    }
    for (const edge of this.graph.getEdges()) {
      if (edge.id.includes(">")) edge.attr("line", edge.id === this.chosen ? { stroke: CHOSEN, strokeWidth: 3 } : LINE);
    }
    const shelf = this.root.querySelector(".wb-palette");
    if (!shelf.children.length) shelf.append(...this.data.offered.map((part) => this.paletteButton(part)));
    for (const button of shelf.children) {
      button.classList.toggle("used", boxes.some((box) => box.part === button.dataset.part));
      button.disabled = boxes.length >= most.boxes;
    }
    this.root.querySelector("[data-action=remove]").disabled = !this.removable;
    this.root.querySelector("[data-action=undo]").disabled = !this.past.length;
    this.root.querySelector("[data-action=redo]").disabled = !this.future.length;
  }

  paletteButton(part) {
    const button = document.createElement("button"), { title, colour } = this.data.palette[part];
    button.textContent = title;
    button.dataset.part = part;
    button.style.setProperty("--stage", colour);
    return button;
  }

  // It scales with the page as far as stays legible, and then scrolls. There is always room for one more row.
  fit() {
    if (!this.drawing) return;
    const { columns, width, height } = this.data.grid, lowest = Math.max(this.data.lowest, ...this.drawing.boxes.map((box) => box.y));
    const rightmost = Math.max((columns - 1) * width, ...this.drawing.boxes.map((box) => box.x));
    const wide = rightmost + BOX.width + 2 * MARGIN;
    const high = (this.data.editable ? Math.max(lowest + height, 2 * height) : lowest) + BOX.height + 2 * MARGIN;
    const scale = Math.min(1.6, Math.max(0.72, this.paper.clientWidth / wide));
    this.graph.scale(scale).resize(Math.floor(wide * scale), Math.ceil(high * scale));
    this.paper.nextElementSibling.hidden = Math.floor(wide * scale) <= this.paper.clientWidth;
  }

  get exporting() {
    const viewBox = this.graph.getContentArea().inflate(2 * MARGIN); // an arrow may go round the outside
    const beforeSerialize = (svg) => {
      svg.querySelector(".x6-graph-svg-viewport").removeAttribute("transform");
      svg.querySelectorAll(".x6-port").forEach((dot) => dot.remove());
    };
    return { viewBox, beforeSerialize, preserveDimensions: true, copyStyles: false, backgroundColor: "#ffffff", ratio: 2 };
  }

  png() { this.exporter.exportPNG("design.png", this.exporting); }
  svg() { this.exporter.exportSVG("design.svg", this.exporting); }
  mermaid() { X6.DataUri.downloadBlob(new Blob([this.data.mermaid], { type: "text/plain" }), "design.mmd"); }
}

export default function ({ parentElement, data, setStateValue }) {
  const root = parentElement.querySelector(".wb-board");
  const show = () => (root.board ??= new Board(root, data)).receive(data, setStateValue);
  if (globalThis.X6) show();
  else addEventListener("x6-loaded", show, { once: true });
}

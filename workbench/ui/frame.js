// What only the browser can do. Streamlit runs this again on each page, so it guards itself.
(() => {
  if (window.workbenchFrame) return;
  window.workbenchFrame = true;

  // A server that has just started holds its heavy work back until it hears that the message box is drawn.
  const awaitingBox = new MutationObserver(() => reportBox());
  const reportBox = () => {
    if (!document.querySelector(".stChatInput textarea")) return;
    awaitingBox.disconnect();
    navigator.sendBeacon("/painted");
  };
  awaitingBox.observe(document.body, { childList: true, subtree: true });
  reportBox();

  // Of a file of gigabytes whose header is all that is read, only the start is sent. See uploads.py.
  const takeTheStart = (event) => {
    const box = event.target.closest?.("[class*='st-key-first-bytes-']");
    const [file] = event.dataTransfer?.files ?? event.target.files ?? [];
    const mostBytes = Number(box?.className.match(/first-bytes-(\d+)/)[1]);
    if (!box || !file || file.size <= mostBytes) return;
    const start = new DataTransfer();
    start.items.add(new File([file.slice(0, mostBytes)], file.name));
    const input = box.querySelector("input[type=file]");
    input.files = start.files;
    if (event.type === "change") return;
    // A drop's files cannot be replaced, so the uploader gets this one as if it had been picked.
    event.preventDefault();
    event.stopPropagation();
    event.target.dispatchEvent(new DragEvent("dragleave", { bubbles: true }));
    input.dispatchEvent(new Event("change", { bubbles: true }));
  };
  addEventListener("change", takeTheStart, true);
  addEventListener("drop", takeTheStart, true);

  // After the first click a list moves up, and the second would act on the next item.
  addEventListener("click", (event) => {
    if (event.detail > 1 && event.target.closest(".stButton")) event.stopPropagation();
  }, true);

  // Another article, an interview's next step or a lab's result is read from its top.
  addEventListener("click", ({ target }) => {
    if (target.closest(":is([class*=st-key-turn-], [class*=-to-top], .st-key-prediction) button")) document.querySelector("[data-testid=stMain]").scrollTo(0, 0);
  });

  // A browser restores only the window's own scrolling, and a lesson scrolls inside Streamlit's pane.
  const RESTORING_MS = 8000;
  const placeName = () => `place ${location.pathname}${location.search}`;
  const readingPane = () => (/[?&](lesson|article)=/.test(location.search) ? document.querySelector("[data-testid=stMain]") : null);
  addEventListener("pagehide", () => readingPane() && sessionStorage.setItem(placeName(), readingPane().scrollTop));
  const placeBefore = Number(sessionStorage.getItem(placeName()));
  if (placeBefore && performance.getEntriesByType("navigation")[0]?.type === "reload") {
    // The page arrives a part at a time, so this keeps trying until the reader takes over.
    const restoring = setInterval(() => readingPane()?.scrollTo(0, placeBefore), 100);
    const stop = () => clearInterval(restoring);
    setTimeout(stop, RESTORING_MS);
    for (const name of ["wheel", "pointerdown", "keydown"]) addEventListener(name, stop, { once: true, capture: true });
  }

  // Streamlit hears of typed text only when its box is left. Until then the draft is kept here.
  const BOXES = ":is(.stTextInput, .stTextArea, .stNumberInput, .stChatInput) :is(input[type=text], input[type=number], textarea)";
  const nameOf = (box) => `draft ${location.pathname} ${box.closest("[class*=st-key-]")?.className.match(/st-key-\S+/)}`;
  const isAutosaved = (box) => box.closest("[class*=st-key-autosave]");
  const PAUSE_MS = 1500, LONGEST_UNSAVED_MS = 5000;
  let saving, unsavedSince;
  // A mock interview's clock waits neither for the box to be left nor for a pause in the typing.
  const saveSoon = (box) => {
    unsavedSince ??= Date.now();
    const isEnding = /^\s*0:0[0-5]/.test(document.querySelector(".st-key-clock")?.textContent ?? "");
    const isDue = isEnding || Date.now() - unsavedSince > LONGEST_UNSAVED_MS;
    saving = setTimeout(() => box.dispatchEvent(new FocusEvent("focusout", { bubbles: true })), isDue ? 0 : PAUSE_MS);
  };
  addEventListener("input", ({ target: box }) => {
    if (!box.matches(BOXES)) return;
    sessionStorage.setItem(nameOf(box), box.value);
    clearTimeout(saving);
    if (isAutosaved(box)) saveSoon(box);
  }, true);

  // The texts that a box began from or sent. If the server has any other after a reload, another tab wrote it.
  const knownTo = (box) => JSON.parse(sessionStorage.getItem(`known ${nameOf(box)}`) ?? "[]");
  const noteText = ({ target: box }) => {
    if (!box.matches(BOXES) || !isAutosaved(box)) return;
    unsavedSince = undefined;
    const known = [...knownTo(box).filter((text) => text !== box.value), box.value];
    sessionStorage.setItem(`known ${nameOf(box)}`, JSON.stringify(known.slice(-5)));
  };
  for (const name of ["focusin", "focusout", "change"]) addEventListener(name, noteText, true);
  const withDraft = (box, draft) => {
    if (!isAutosaved(box) || !box.value || draft.startsWith(box.value) || knownTo(box).includes(box.value)) return draft;
    if (box.tagName === "INPUT") return `${box.value} (another tab) or ${draft} (this tab)`;
    return `${box.value}\n\n[Another tab saved the text above. This tab had the text below.]\n${draft}`;
  };

  const forget = (box) => sessionStorage.removeItem(nameOf(box));
  const isChat = (element) => element.closest(".stChatInput");
  const waitsToBeSent = (box) => isChat(box) || box.closest("[class*=st-key-figure-], [class*=st-key-recall-]"); // a lesson's question, or a card
  addEventListener("focusout", ({ target }) => {
    // Leaving the page also takes the focus away, and then the server may never hear of it.
    if (target.matches(BOXES) && !waitsToBeSent(target)) {
      const name = nameOf(target), text = target.value;
      setTimeout(() => sessionStorage.getItem(name) === text && sessionStorage.removeItem(name), 500);
    }
  }, true);
  addEventListener("keydown", (event) => {
    const box = event.target;
    if (event.key !== "Enter" || event.shiftKey || !box.matches(BOXES)) return;
    if (box.tagName === "INPUT" || isChat(box) || event.ctrlKey || event.metaKey) forget(box);
  }, true);
  // In an interview, Ctrl+Enter sends the answer, once Streamlit has taken the box's text.
  addEventListener("keydown", ({ key, ctrlKey, metaKey, target }) => {
    if (key !== "Enter" || !(ctrlKey || metaKey) || !target.closest(".st-key-autosave-answer")) return;
    setTimeout(() => document.querySelector("[class*=st-key-send-] button")?.click(), 50);
  }, true);
  addEventListener("click", ({ target }) => {
    if (target.closest("[data-testid=stChatInputSubmitButton]")) forget(isChat(target).querySelector("textarea"));
  }, true);

  const seen = new WeakSet();
  const restore = () => {
    for (const box of document.querySelectorAll(BOXES)) {
      if (seen.has(box) || box.disabled) continue;
      seen.add(box);
      // Once Streamlit has put the server's value in.
      setTimeout(() => {
        const draft = sessionStorage.getItem(nameOf(box));
        if (draft === null || draft === box.value) return;
        const text = withDraft(box, draft);
        box.focus({ preventScroll: true });
        // React tracks the value's own setter, and would not notice an assignment.
        Object.getOwnPropertyDescriptor(Object.getPrototypeOf(box), "value").set.call(box, text);
        box.dispatchEvent(new Event("input", { bubbles: true }));
      }, 100);
    }
  };
  new MutationObserver(restore).observe(document.body, { childList: true, subtree: true });
  restore();

  // The pipeline's player walks a finished request through its stages, with no call to the server.
  const STEP_MS = 1100;
  let playing;
  const pause = (player) => {
    clearInterval(playing);
    player.classList.remove("playing");
  };
  const showStep = (player, step) => {
    const stages = [...player.querySelectorAll(".wb-stage:not(.skipped)")];
    const here = stages[step];
    player.dataset.step = here ? step : "";
    for (const stage of player.querySelectorAll(".wb-stage")) {
      const follows = here && here.compareDocumentPosition(stage) & Node.DOCUMENT_POSITION_FOLLOWING;
      stage.classList.toggle("ahead", Boolean(follows));
      stage.classList.toggle("here", stage === here);
      if (here) stage.removeAttribute("open");
    }
    player.querySelector("output").textContent = here ? here.dataset.at : "";
    if (here) player.querySelector(".wb-traveller").style.top = `${here.offsetTop}px`;
    else pause(player);
  };
  const move = (player, by) => {
    const count = player.querySelectorAll(".wb-stage:not(.skipped)").length;
    showStep(player, player.dataset.step ? Math.max(0, Number(player.dataset.step) + by) : by > 0 ? 0 : count - 1);
  };
  addEventListener("click", ({ target }) => {
    const action = target.closest(".wb-player button")?.dataset.action, player = target.closest(".wb-player");
    if (!action) return;
    pause(player);
    if (action !== "pause") move(player, action === "back" ? -1 : 1);
    if (action === "play" && player.dataset.step) {
      player.classList.add("playing");
      playing = setInterval(() => move(player, 1), STEP_MS);
    }
  });
})();

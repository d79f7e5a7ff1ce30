// The form that adds or removes a word, and the progress of its search.

import { $, bindSubmit } from "./dom.js";

export class SearchForm {
  constructor(state) {
    bindSubmit($("find-form"), ({ submitter }) => state.run.findEdits(submitter?.value ?? "add", $("find-word").value.trim()));
    $("cancel-search").onclick = () => state.runModel();
  }

  showProgress(title, fraction = 0) {
    $("search-title").textContent = title;
    $("search-progress").value = fraction;
    $("searching").hidden = false;
  }

  hideProgress() {
    if ($("searching").contains(document.activeElement)) $("find-word").focus();
    $("searching").hidden = true;
  }
}

// Image input from the file picker, drag and drop, the clipboard and a webcam. Each calls `onFile(file)`.

import { $, h, setNotice } from "./dom.js";

export function bindImageInputs(onFile) {
  $("upload").onclick = () => $("file").click();
  $("file").onchange = ({ target }) => {
    if (target.files.length) onFile(target.files[0]);
    target.value = ""; // otherwise selecting the same file again dispatches no change event
  };

  const handleTransfer = (event, { files }) => {
    if (!files.length) return;
    event.preventDefault();
    onFile(files[0]);
  };
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => handleTransfer(event, event.dataTransfer));
  addEventListener("paste", (event) => handleTransfer(event, event.clipboardData));

  $("paste").onclick = async () => {
    try {
      const item = (await navigator.clipboard.read()).find(({ types }) => types.includes("image/png"));
      if (item) onFile(new File([await item.getType("image/png")], "clipboard.png"));
      else setNotice("The clipboard holds no image: copy one first.");
    } catch {
      setNotice("The browser did not let the page read the clipboard: press Ctrl+V or ⌘V instead.");
    }
  };

  const video = $("camera").querySelector("video");
  $("webcam").onclick = async () => {
    try {
      video.srcObject = await navigator.mediaDevices.getUserMedia({ video: true });
      await video.play();
      $("camera").showModal();
    } catch {
      setNotice("No webcam could be opened: allow it in the browser, on localhost or over HTTPS.");
    }
  };
  $("camera").onclose = () => video.srcObject.getTracks().forEach((track) => track.stop());
  $("shoot").onclick = () => {
    const canvas = h("canvas", { width: video.videoWidth, height: video.videoHeight });
    canvas.getContext("2d").drawImage(video, 0, 0);
    canvas.toBlob((blob) => onFile(new File([blob], "webcam.png")));
  };
}

/** TensorBoard's page, which has the tab in a frame of the same origin. */
export const outer: Window = frameElement?.ownerDocument.defaultView ?? window;

/** In another site's frame, the user could be tricked into a click. */
export const IS_FRAMED = (() => {
  try {
    return top?.origin !== origin;
  } catch {
    return true;
  }
})();

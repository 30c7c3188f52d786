// The viewer's videos, sounds, clouds and images of cells; see media.py.

/**
 * Scripts have the token in their own address, so this has it too.
 * @param {string} id
 * @param {string | number} part
 */
export const mediaAddress = (id, part) => new URL(`media/${id}/${part}`, import.meta.url).href;

/**
 * @param {string} id
 * @param {string} part
 */
export async function fetchMedia(id, part) {
  const response = await fetch(mediaAddress(id, part)).catch(() => {
    throw new Error("The viewer cannot be reached.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.arrayBuffer();
}

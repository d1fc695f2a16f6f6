/** ARM's spelling of a region: `West Europe` is `westeurope`. */
export function normalizeLocation(text: string): string {
  return text.replace(/\s+/g, '').toLowerCase();
}

// Writing a ZIP file without compression, which would gain nothing on photos and clips.

const MAX_BYTES = 4e9; // Without its extensions, the format counts in 32 bits.
const VERSION = 20;
const UTF8_NAMES = 0x800;
const UNIX = 0x300; // Some programs take a name that comes from DOS for one in its code page.
const REGULAR_FILE = 0o100644;
const CRC_TABLE = Int32Array.from({ length: 256 }, (_, value) => {
  for (let bit = 0; bit < 8; bit++) value = (value >>> 1) ^ (value & 1 ? 0xedb88320 : 0);
  return value;
});

/** An archive of the files, each { name, blob }. */
export async function zip(files, signal) {
  if (byteCount(files.map(({ blob }) => blob)) > MAX_BYTES) {
    throw new Error("more than 4 GB in all; open fewer files at a time");
  }
  const [entries, directory, modified] = [[], [], dosTime(new Date())];
  for (const { name, blob } of files) {
    const path = new Blob([name]);
    const shared = new Blob([
      u16(VERSION, UTF8_NAMES, 0),
      u32(modified, await crc32(blob, signal), blob.size, blob.size),
      u16(path.size, 0),
    ]);
    directory.push(new Blob([
      u32(0x02014b50), u16(UNIX | VERSION), shared, u16(0, 0, 0),
      u32(REGULAR_FILE << 16, byteCount(entries)), path,
    ]));
    entries.push(new Blob([u32(0x04034b50), shared, path, blob]));
  }
  const end = [
    u32(0x06054b50), u16(0, 0, files.length, files.length),
    u32(byteCount(directory), byteCount(entries)), u16(0),
  ];
  return new Blob([...entries, ...directory, ...end], { type: "application/zip" });
}

// Typed arrays are little-endian, as ZIP is, on every machine that runs a browser.
const u16 = (...values) => Uint16Array.from(values);
const u32 = (...values) => Uint32Array.from(values);
const byteCount = (blobs) => blobs.reduce((sum, blob) => sum + blob.size, 0);

const dosTime = (date) =>
  ((date.getFullYear() - 1980) << 25) | ((date.getMonth() + 1) << 21) | (date.getDate() << 16) |
  (date.getHours() << 11) | (date.getMinutes() << 5) | (date.getSeconds() >> 1);

async function crc32(blob, signal) {
  const reader = blob.stream().getReader();
  let crc = -1;
  for (let bytes; (bytes = (await reader.read()).value); ) {
    signal.throwIfAborted();
    for (let i = 0; i < bytes.length; i++) crc = CRC_TABLE[(crc ^ bytes[i]) & 255] ^ (crc >>> 8);
  }
  return ~crc;
}

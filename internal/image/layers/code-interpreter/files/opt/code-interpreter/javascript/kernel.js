// A Jupyter kernel for Node. Usage: kernel.js javascript|typescript -f CONNECTION_FILE
// Code runs in a second process, which starts at the first execution: Node cannot reseed its generators, so a saved
// one would give every sandbox the same Math.random and the same crypto.randomBytes.
'use strict'
const { spawn } = require('node:child_process')
const { createHmac, randomUUID } = require('node:crypto')
const fs = require('node:fs')
const readline = require('node:readline')
const zmq = require('zeromq')
const { toScript } = require('./script')

const DELIMITER = '<IDS|MSG>'
const INTERRUPT_MS = 10_000

const [language, , connectionFile] = process.argv.slice(2)
const connection = JSON.parse(fs.readFileSync(connectionFile, 'utf8'))
const session = randomUUID()
const shell = new zmq.Router()
const broadcasts = new zmq.Publisher({ sendHighWaterMark: 0, sendTimeout: 0 })

let count = 0
/** @type {import('node:child_process').ChildProcess | undefined} */
let evaluator
/** @type {{header: object, done: () => void, stuck?: NodeJS.Timeout} | undefined} */
let running

/** @param {(string | Buffer)[]} parts */
const sign = (parts) => parts.reduce((mac, part) => mac.update(part), createHmac('sha256', connection.key)).digest('hex')

/** @param {string} type @param {object} parent @param {object} content */
function frames(type, parent, content) {
  const header = { msg_id: randomUUID(), msg_type: type, session, username: '', date: new Date().toISOString(), version: '5.3' }
  const parts = [header, parent, {}, content].map((part) => JSON.stringify(part))
  return [DELIMITER, sign(parts), ...parts]
}

/** @param {string} type @param {object} content */
function publish(type, content, parent = running?.header) {
  if (parent) broadcasts.send(frames(type, parent, content))
}

/** @param {string} cwd */
function startEvaluator(cwd) {
  // With --eval, require and import look for packages from the working folder.
  const start = `require(${JSON.stringify(require.resolve('./evaluator'))})((name, options) => import(name, options))`
  const child = spawn(process.execPath, ['--eval', start], { cwd: fs.existsSync(cwd) ? cwd : '/', stdio: ['ignore', 'pipe', 'pipe', 'pipe', 'pipe'] })
  for (const name of ['stdout', 'stderr']) {
    child[name].setEncoding('utf8').on('data', (text) => publish('stream', { name, text }))
  }
  readline.createInterface({ input: child.stdio[4] }).on('line', (line) => {
    const { type, content } = JSON.parse(line)
    if (type === 'done') setImmediate(() => running?.done()) // after what its subprocesses have written
    else publish(type, type === 'execute_result' ? { ...content, execution_count: count } : content)
  })
  child.stdio[3].on('error', () => {}) // its exit is what counts
  child.on('exit', (status, signal) => (signal ? process.kill(process.pid, 'SIGKILL') : process.exit(status)))
  return child
}

/** @param {object} header @param {{code: string, store_history: boolean}} request @param {Record<string, any>} setting */
async function execute(header, request, setting) {
  if (request.store_history) count++
  publish('execute_input', { code: request.code, execution_count: count }, header)
  for (const [name, value] of Object.entries(setting.variables ?? {})) {
    if (value === null) delete process.env[name]
    else process.env[name] = value
  }
  let job = { ...setting }
  try {
    job.script = toScript(request.code, language)
  } catch (error) {
    job.syntaxError = error.message
  }
  if (!request.store_history && !request.code) return
  evaluator ??= startEvaluator(setting.cwd ?? process.cwd())
  await new Promise((done) => {
    running = { header, done }
    evaluator.stdio[3].write(JSON.stringify(job) + '\n')
  })
  clearTimeout(running.stuck)
  running = undefined
}

// The evaluator gets the signal too, but cannot heed it in a loop that follows an await.
process.on('SIGINT', () => {
  if (running) running.stuck ??= setTimeout(() => evaluator.kill('SIGKILL'), INTERRUPT_MS)
})

async function serve() {
  await broadcasts.bind(`ipc://${connection.ip}-${connection.iopub_port}`)
  await shell.bind(`ipc://${connection.ip}-${connection.shell_port}`)
  for await (const message of shell) {
    const at = message.findIndex((frame) => frame.toString() === DELIMITER)
    const parts = message.slice(at + 2, at + 6)
    if (message[at + 1].toString() !== sign(parts)) continue
    const [header, , metadata, content] = parts.map((part) => JSON.parse(part.toString()))
    publish('status', { execution_state: 'busy' }, header)
    let reply = { protocol_version: '5.3', implementation: 'hob', language_info: { name: language, version: process.versions.node } }
    if (header.msg_type === 'execute_request') {
      await execute(header, content, metadata.hob ?? {})
      reply = { execution_count: count }
    }
    await shell.send([...message.slice(0, at), ...frames(header.msg_type.replace(/request$/, 'reply'), header, { status: 'ok', ...reply })])
    publish('status', { execution_state: 'idle' }, header)
  }
}

serve()

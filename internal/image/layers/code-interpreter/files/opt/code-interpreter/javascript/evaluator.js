// Runs the kernel's scripts. Jobs come on file 3, and Jupyter's messages leave on file 4, as lines of JSON.
'use strict'
const fs = require('node:fs')
const inspector = require('node:inspector')
const net = require('node:net')
const readline = require('node:readline')
const { StringDecoder } = require('node:string_decoder')
const util = require('node:util')
const vm = require('node:vm')

// The inspector's REPL mode allows await at the top, and a name to be declared again by a later cell.
const session = new inspector.Session()
const [SETTLE, EVALUATE] = ['hob.settle', 'hob.evaluate']
let interrupt = () => {}

/** Blocks, so that output appears while a loop runs. @param {string} type @param {object} [content] */
function send(type, content) {
  fs.writeFileSync(4, JSON.stringify({ type, content }) + '\n')
}

/** @param {'stdout' | 'stderr'} name */
function capture(name) {
  const decoder = new StringDecoder()
  process[name].write = (chunk, ...rest) => {
    send('stream', { name, text: typeof chunk === 'string' ? chunk : decoder.write(chunk) })
    const written = rest.find((argument) => typeof argument === 'function')
    if (written) process.nextTick(written)
    return true
  }
}

const interruption = () => Object.assign(new Error('the execution was interrupted'), { name: 'Interrupted' })

/** @param {string} script @returns {Promise<unknown>} */
function evaluate(script) {
  return new Promise((resolve, reject) => {
    const finish = (failure, reply) => {
      if (failure) return reject(interruption())
      // The inspector only describes the outcome. To get the value itself, have it call us with that.
      const { objectId, value, unserializableValue } = reply.exceptionDetails?.exception ?? reply.result
      globalThis[Symbol.for(SETTLE)] = reply.exceptionDetails ? reject : resolve
      session.post('Runtime.evaluate', { expression: 'globalThis', objectGroup: 'cell' }, (_, { result }) => {
        session.post('Runtime.callFunctionOn', {
          objectId: result.objectId,
          functionDeclaration: `function (outcome) { this[Symbol.for('${SETTLE}')](outcome) }`,
          arguments: [{ objectId, value, unserializableValue }],
        })
        session.post('Runtime.releaseObjectGroup', { objectGroup: 'cell' })
      })
    }
    const expression = `${script}\n//# sourceURL=cell`
    globalThis[Symbol.for(EVALUATE)] = () => session.post('Runtime.evaluate', { expression, replMode: true, awaitPromise: true, objectGroup: 'cell' }, finish)
    try {
      vm.runInThisContext(`globalThis[Symbol.for('${EVALUATE}')]()`, { breakOnSigint: true })
    } catch {
      reject(interruption())
    }
  })
}

/** @param {unknown} thrown */
function describe(thrown) {
  if (!(thrown instanceof Error)) return { ename: 'Error', evalue: typeof thrown === 'string' ? thrown : util.inspect(thrown), traceback: [] }
  const lines = String(thrown.stack).split('\n')
  const ours = lines.findIndex((line) => line.includes('node:inspector') || line.includes(__filename))
  return { ename: String(thrown.name), evalue: String(thrown.message), traceback: ours < 0 ? lines : lines.slice(0, ours) }
}

/** @param {Record<string, string | null | undefined>} variables */
function setVariables(variables) {
  for (const [name, value] of Object.entries(variables)) {
    if (typeof value === 'string') process.env[name] = value
    else delete process.env[name]
  }
}

/** @param {{script?: string, syntaxError?: string, variables?: object, temporary?: object}} job */
async function run({ script, syntaxError, variables = {}, temporary = {} }) {
  setVariables(variables)
  const before = Object.fromEntries(Object.keys(temporary).map((name) => [name, process.env[name]]))
  setVariables(temporary)
  try {
    if (syntaxError) throw new SyntaxError(syntaxError)
    const stopped = new Promise((_, reject) => (interrupt = () => reject(interruption())))
    const value = await Promise.race([evaluate(script), stopped])
    if (value !== undefined) send('execute_result', { data: { 'text/plain': util.inspect(value, { maxStringLength: null }) }, metadata: {} })
  } catch (thrown) {
    send('error', describe(thrown))
  }
  setVariables(before)
  send('done')
}

/** @param {(name: string, options?: object) => Promise<unknown>} importModule */
module.exports = (importModule) => {
  globalThis[Symbol.for('hob.import')] = importModule
  session.connect()
  capture('stdout')
  capture('stderr')
  process.on('SIGINT', () => interrupt())
  process.on('uncaughtException', (error) => console.error('Uncaught', error))
  const jobs = readline.createInterface({ input: new net.Socket({ fd: 3, writable: false }) })
  jobs.on('line', (line) => run(JSON.parse(line))).on('close', () => process.exit())
}

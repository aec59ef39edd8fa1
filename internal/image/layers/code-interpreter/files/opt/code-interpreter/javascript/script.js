// Turns a cell into a script whose names outlive it, which a module's would not.
'use strict'
const acorn = require('acorn')

const IMPORT = 'globalThis[Symbol.for("hob.import")]'

/** Replaces an import declaration. @param {acorn.ImportDeclaration} node */
function importing(node) {
  const attributes = Object.fromEntries((node.attributes ?? []).map(({ key, value }) => [key.name ?? key.value, value.value]))
  const loaded = `await ${IMPORT}(${node.source.raw}, ${JSON.stringify({ with: attributes })})`
  const bindings = node.specifiers.map(({ type, local, imported }) => {
    if (type === 'ImportNamespaceSpecifier') return `${local.name} = ${loaded}`
    return `{${JSON.stringify(imported ? (imported.name ?? imported.value) : 'default')}: ${local.name}} = ${loaded}`
  })
  return bindings.length > 0 ? `let ${bindings.join(', ')};` : `void (${loaded});`
}

/** Returns each [start, end, replacement] that a node needs. @param {any} node @returns {[number, number, string][]} */
function editsOf(node) {
  if (node === null || typeof node !== 'object') return []
  if (node.type === 'ImportDeclaration') return [[node.start, node.end, importing(node)]]
  const inner = Object.values(node).flatMap(editsOf)
  if (node.type === 'ImportExpression') return [[node.start, node.start + 'import'.length, IMPORT], ...inner]
  if (node.type === 'ExportNamedDeclaration' || node.type === 'ExportDefaultDeclaration') {
    return [[node.start, node.declaration?.start ?? node.end, ''], ...inner]
  }
  return inner
}

/** @param {string} code @param {string} language @returns {string} */
exports.toScript = (code, language) => {
  if (language === 'typescript') {
    code = require('sucrase').transform(code, { transforms: ['typescript'], disableESTransforms: true, keepUnusedImports: true }).code
  }
  const tree = acorn.parse(code, { ecmaVersion: 'latest', allowAwaitOutsideFunction: true, allowImportExportEverywhere: true })
  for (const [start, end, text] of editsOf(tree).sort((a, b) => b[0] - a[0])) {
    const newlines = code.slice(start, end).replace(/[^\n]/g, '') // so that stack traces keep their line numbers
    code = code.slice(0, start) + text + newlines + code.slice(end)
  }
  return code
}
